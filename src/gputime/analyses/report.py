"""Runs every analysis that a report needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from gputime.analyses.capture.last_seen import LastSeen, last_seen
from gputime.analyses.capture.verdict import Verdict, judge_capture
from gputime.analyses.counters.by_kernel import MeasuredCounters, measured_counters
from gputime.analyses.counters.samples import Sampled, sampled
from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.ranking import find_flaws
from gputime.analyses.memory.allocations import MemoryUse, memory_use
from gputime.analyses.memory.unified import UnifiedMemory, unified_memory
from gputime.analyses.ranks.comparison import Ranks, compare_ranks
from gputime.analyses.ranks.totals import total_ranks
from gputime.analyses.sweep.summary import summarise
from gputime.analyses.time.accounting import Account
from gputime.analyses.totals.lines import SourceLine, line_table
from gputime.analyses.totals.openacc import Region, openacc_regions
from gputime.analyses.totals.tables import (
    CallSummary,
    GpuSummary,
    NameTotals,
    RangeSummary,
    call_table,
    gpu_table,
    range_table,
)
from gputime.analyses.what_if.changes import Change
from gputime.analyses.what_if.projection import ProjectedTime, project
from gputime.model.coverage import bounds
from gputime.model.selection import Selection, select
from gputime.profile.profile import Profile

_Row = TypeVar("_Row", bound=NameTotals)


@dataclass(frozen=True)
class ReportOptions:
    selection: Selection = field(default_factory=Selection)
    sort: str = "total"
    unfold: bool = False
    what_if: Sequence[Change] = ()
    compares_ranks: bool = True


@dataclass(frozen=True)
class Run:
    source: str
    command: list[str]
    wall_ns: int | None
    status: int | None  # the exit status, or minus the signal
    calls_recorded: str
    metrics: tuple[str, ...]


@dataclass(frozen=True)
class Analysis:
    """Everything that a report says, before any of it is put into words."""

    run: Run
    verdict: Verdict
    last_seen: list[LastSeen]
    accounting: list[Account]
    flaws: list[Flaw]
    ranks: Ranks | None
    what_if: ProjectedTime | None
    gpu: list[GpuSummary]
    source_lines: list[SourceLine]
    calls: list[CallSummary]
    ranges: list[RangeSummary]
    memory: list[MemoryUse]
    unified_memory: UnifiedMemory | None
    openacc: list[Region]
    counters: MeasuredCounters | None
    samples: list[Sampled]


def analyse(whole: Profile, options: ReportOptions) -> Analysis:
    """Runs every analysis of the report on the part of the profile that the options select.

    The verdict is on the whole profile, whatever is selected. The accounting and the findings
    ignore a choice of kernels or ranges, since the work that it leaves out would look like idle
    time. With nothing selected, the four calls to `summarise` share one result.
    """
    selection = options.selection
    of_all_time = select(whole, Selection(device=selection.device, process=selection.process))
    in_time = select(of_all_time, Selection(from_ns=selection.from_ns, to_ns=selection.to_ns))
    chosen = in_time if selection.keeps_all_work else select(whole, selection)
    timed = summarise(of_all_time, bounds(selection.from_ns, selection.to_ns))
    everything, unbroken, selected = summarise(whole), summarise(in_time), summarise(chosen)

    accounts = [time.account for time in timed.times]
    is_job = options.compares_ranks and len(whole.processes) > 1 and selection == Selection()
    return Analysis(
        run=_run(whole),
        verdict=judge_capture(whole),
        last_seen=last_seen(everything),
        accounting=accounts,
        flaws=find_flaws(unbroken, timed.times),
        ranks=compare_ranks(total_ranks(timed)) if is_job else None,
        what_if=project(unbroken, accounts, options.what_if) if options.what_if else None,
        gpu=_sorted(gpu_table(selected), options.sort),
        source_lines=_sorted_lines(line_table(selected), options.sort),
        calls=_sorted(call_table(selected, options.unfold), options.sort),
        ranges=_sorted(range_table(selected), options.sort),
        memory=memory_use(unbroken),
        unified_memory=unified_memory(unbroken),
        openacc=openacc_regions(in_time, unbroken.model.sources),
        counters=measured_counters(selected),
        samples=sampled(in_time) if selection.keeps_all_work else [],
    )


def _run(profile: Profile) -> Run:
    invocations = profile.invocations
    ends = [each.end_ns for each in invocations if each.end_ns is not None]
    statuses = [each.status for each in invocations if each.status is not None]
    has_ended = bool(invocations) and len(ends) == len(invocations)
    return Run(
        source=profile.manifest.source,
        command=invocations[0].command if invocations else [],
        wall_ns=max(ends) - invocations[0].start_ns if has_ended else None,
        status=max(statuses, key=bool, default=None) if has_ended else None,
        calls_recorded=profile.options.calls,
        metrics=profile.options.metrics,
    )


def _sorted(rows: Sequence[_Row], by: str) -> list[_Row]:
    if by == "name":
        return sorted(rows, key=lambda row: row.name)
    column = "calls" if by == "calls" else f"{by}_ns"
    return sorted(rows, key=lambda row: -(getattr(row, column) or 0))


def _sorted_lines(lines: list[SourceLine], by: str) -> list[SourceLine]:
    if by == "name":
        return sorted(lines, key=lambda each: (each.file or "", each.line or 0))
    return sorted(lines, key=lambda each: -each.launches) if by == "calls" else lines
