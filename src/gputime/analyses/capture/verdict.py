"""Puts together everything that was noticed about a capture."""

from dataclasses import dataclass

from gputime.analyses.capture.absence import explain_absence
from gputime.analyses.capture.command_line import misplaced_options
from gputime.analyses.capture.endings import ending_problems, running_processes
from gputime.analyses.capture.losses import counter_problems, loss_problems, missing_kernels
from gputime.analyses.capture.observation import Noticed
from gputime.analyses.capture.oddities import oddities
from gputime.analyses.capture.remarks import remarks
from gputime.analyses.capture.untraced import missing_copies, untraced_notes, untraced_problems
from gputime.analyses.sweep.summary import Summary, summarise
from gputime.model.events import NONE
from gputime.model.run import Device
from gputime.profile.profile import Profile

_COUNTED_TABLES = ("kernels", "copies", "memsets", "graphs", "calls", "ranges")


@dataclass(frozen=True)
class Verdict:
    problems: list[Noticed]  # the capture is complete if there is none
    notes: list[Noticed]  # worth knowing, although nothing that was asked for is missing
    counts: dict[str, int]
    launches: int | None  # None where calls were not recorded
    launches_without_work: int | None
    gpus: list[tuple[int | None, str | None]]  # the number and the name of each GPU that did work


def judge_capture(profile: Profile) -> Verdict:
    summary = summarise(profile)
    still_running = bool(running_processes(profile))
    # An excerpt cuts launches off from their work, and brings its source's count instead.
    can_match_work = not (still_running or profile.manifest.is_excerpt)
    is_counted = profile.has("calls") and not profile.manifest.is_excerpt
    return Verdict(
        problems=[
            *profile.manifest.problems,
            *explain_absence(profile, still_running),
            *untraced_problems(summary),
            *ending_problems(profile),
            *([*missing_kernels(summary), *missing_copies(summary)] if can_match_work else []),
            *loss_problems(profile),
            *counter_problems(profile, still_running),
        ],
        notes=[
            *misplaced_options(profile),
            *oddities(summary),
            *untraced_notes(summary),
            *remarks(summary),
            *profile.manifest.notes,
        ],
        counts={
            "processes": len(profile.processes),
            **{table: _count(profile, table) for table in _COUNTED_TABLES},
            "migrations": sum(each.migrations for each in summary.processes.values()),
        },
        launches=summary.launches if is_counted else None,
        launches_without_work=summary.launches_without_work if is_counted else None,
        gpus=_gpus_used(summary),
    )


def _count(profile: Profile, table: str) -> int:
    """After --keep-last, some of the stored rows are hidden."""
    is_whole = all(each.state.kept_from_ns is None for each in profile.processes.values())
    return (
        profile.row_count(table)
        if is_whole
        else int(profile.row(f"SELECT count(*) FROM {table}")[0])
    )


def _gpus_used(summary: Summary) -> list[tuple[int | None, str | None]]:
    """Returns each GPU once, although several processes may know it under different numbers."""
    gpus: dict[object, tuple[int | None, str | None]] = {}
    for process, own in summary.processes.items():
        for used in sorted(set(own.work.groups["device"].tolist())):
            number = None if used == NONE else used
            device = summary.model.devices.get((process, number), Device())
            gpus.setdefault(device.uuid or number, (number, device.name))
    return list(gpus.values())
