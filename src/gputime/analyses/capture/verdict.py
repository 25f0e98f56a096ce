from dataclasses import dataclass

from gputime.analyses.capture.absence import explain_absence, misplaced_options
from gputime.analyses.capture.endings import ending_problems, running_processes
from gputime.analyses.capture.losses import loss_problems
from gputime.analyses.capture.remarks import remarks
from gputime.analyses.launches import LaunchTotals
from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile

_COUNTED_TABLES = ("kernels", "copies", "memsets", "calls", "ranges")


@dataclass(frozen=True)
class Capture:
    complete: bool
    problems: list[Problem]
    notes: list[Problem]  # worth knowing, though nothing that was asked for is missing
    counts: dict[str, int]
    launches: int | None  # None where calls were not recorded
    launches_without_work: int | None
    gpus: list[str]


def judge_capture(profile: Profile, launches: LaunchTotals) -> Capture:
    running = running_processes(profile)
    problems = [
        *explain_absence(profile, still_running=bool(running)),
        *ending_problems(profile, running),
        *loss_problems(profile, 0 if running else launches.without_work, launches.launches),
    ]
    processes = profile.processes.values()
    counts = {table: sum(each.row_count(table) for each in processes) for table in _COUNTED_TABLES}
    return Capture(
        complete=not problems,
        problems=problems,
        notes=[*misplaced_options(profile), *remarks(profile)],
        counts={"processes": len(processes), **counts},
        launches=launches.launches if profile.has("calls") else None,
        launches_without_work=launches.without_work if profile.has("calls") else None,
        gpus=_gpus_used(profile),
    )


def _gpus_used(profile: Profile) -> list[str]:
    if not profile.has("gpu_work"):
        return []
    rows = profile.rows(
        """
        SELECT any_value(coalesce(name, 'GPU ' || device, 'GPU'))
        FROM (SELECT DISTINCT process, device FROM gpu_work)
        LEFT JOIN devices USING (process, device)
        GROUP BY coalesce(uuid, device::VARCHAR) ORDER BY ALL
        """
    )
    return [name for (name,) in rows]
