from dataclasses import dataclass

from gputime.analyses.capture.absence import explain_absence, misplaced_options
from gputime.analyses.capture.endings import ending_problems, running_processes
from gputime.analyses.capture.losses import counter_problems, loss_problems, missing_kernels
from gputime.analyses.capture.peer_copies import peer_copy_gaps
from gputime.analyses.capture.remarks import remarks
from gputime.analyses.launches import total_launches
from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile

_COUNTED_TABLES = ("kernels", "copies", "memsets", "graphs", "calls", "ranges")


@dataclass(frozen=True)
class Capture:
    complete: bool
    problems: list[Problem]
    notes: list[Problem]  # worth knowing, though nothing that was asked for is missing
    counts: dict[str, int]
    launches: int | None  # None where calls were not recorded
    launches_without_work: int | None
    gpus: list[str]


def judge_capture(profile: Profile) -> Capture:
    launches = total_launches(profile)
    running = running_processes(profile)
    # An excerpt cuts launches off from their work, and brings its source's count instead.
    cannot_tell = running or profile.manifest.is_excerpt
    peer_problems, peer_notes = peer_copy_gaps(profile)
    problems = [
        *profile.manifest.problems,
        *explain_absence(profile, still_running=bool(running)),
        *ending_problems(profile, running),
        *([] if cannot_tell else missing_kernels(profile, launches)),
        *([] if cannot_tell else peer_problems),
        *loss_problems(profile),
        *counter_problems(profile, still_running=bool(running)),
    ]
    counts = {table: profile.row_count(table) for table in _COUNTED_TABLES}
    (counts["migrations"],) = (
        profile.row("SELECT count(cause) FROM copies") if counts["copies"] else (0,)
    )
    is_counted = profile.has("calls") and not profile.manifest.is_excerpt
    return Capture(
        complete=not problems,
        problems=problems,
        notes=[
            *misplaced_options(profile),
            *remarks(profile),
            *peer_notes,
            *profile.manifest.notes,
        ],
        counts={"processes": len(profile.processes), **counts},
        launches=launches.launches if is_counted else None,
        launches_without_work=launches.without_work if is_counted else None,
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
