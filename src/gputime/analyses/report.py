"""Everything that a report says, as data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from gputime.analyses.capture.verdict import Capture, judge_capture
from gputime.analyses.failed_calls import FailedCall, find_failed_calls
from gputime.analyses.launches import total_launches
from gputime.analyses.selection import Selection, select
from gputime.analyses.summaries import (
    CallSummary,
    GpuSummary,
    RangeSummary,
    Summary,
    summarise_calls,
    summarise_gpu,
    summarise_ranges,
)
from gputime.profile.profile import Profile

_S = TypeVar("_S", bound=Summary)


@dataclass(frozen=True)
class ReportOptions:
    selection: Selection = field(default_factory=Selection)
    sort: str = "total"
    unfold: bool = False


@dataclass(frozen=True)
class Run:
    source: str
    command: list[str]
    wall_ns: int | None
    status: int | None  # the exit status, or minus the signal
    calls_recorded: str


@dataclass(frozen=True)
class Report:
    profile: str
    run: Run
    selection: Selection
    capture: Capture
    failed_calls: list[FailedCall]
    gpu: list[GpuSummary]
    calls: list[CallSummary]
    ranges: list[RangeSummary]


def build_report(whole: Profile, options: ReportOptions) -> Report:
    """The verdict is on the whole profile, whatever is selected."""
    profile = select(whole, options.selection)
    all_launches = total_launches(whole)
    launches = all_launches if profile is whole else total_launches(profile)
    return Report(
        profile=whole.name,
        run=_run(whole),
        selection=options.selection,
        capture=judge_capture(whole, all_launches),
        failed_calls=find_failed_calls(profile),
        gpu=_sorted(summarise_gpu(profile), options.sort),
        calls=_sorted(summarise_calls(profile, options.unfold), options.sort),
        ranges=_sorted(summarise_ranges(profile, launches.gpu_ns_by_range), options.sort),
    )


def _run(profile: Profile) -> Run:
    launches = profile.launches
    ends = [each.end_ns for each in launches if each.end_ns is not None]
    statuses = [each.status for each in launches if each.status is not None]
    has_ended = bool(launches) and len(ends) == len(launches)
    return Run(
        source=profile.manifest.source,
        command=launches[0].command if launches else [],
        wall_ns=max(ends) - launches[0].start_ns if has_ended else None,
        status=max(statuses, key=bool, default=None) if has_ended else None,
        calls_recorded=profile.options.calls,
    )


def _sorted(rows: Sequence[_S], by: str) -> list[_S]:
    if by == "name":
        return sorted(rows, key=lambda row: row.name)
    column = "calls" if by == "calls" else f"{by}_ns"
    return sorted(rows, key=lambda row: -(getattr(row, column) or 0))
