"""Everything that a report says, as data."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

from gputime.analyses.accounting import Account, account_for
from gputime.analyses.callers import with_callers
from gputime.analyses.capture.verdict import Capture, judge_capture
from gputime.analyses.counters import Counters, counters
from gputime.analyses.findings.finding import Finding
from gputime.analyses.findings.ranking import find
from gputime.analyses.last_seen import LastSeen, last_seen
from gputime.analyses.launches import total_launches
from gputime.analyses.line_totals import SourceLine, total_lines
from gputime.analyses.memory import MemoryUse, memory_use
from gputime.analyses.openacc import Region, openacc_regions
from gputime.analyses.ranks.comparison import Ranks, compare_ranks
from gputime.analyses.ranks.totals import total_ranks
from gputime.analyses.samples import Sampled, sampled
from gputime.analyses.selection import Selection, select
from gputime.analyses.source_lines import SourceMap
from gputime.analyses.summaries import (
    CallSummary,
    GpuSummary,
    RangeSummary,
    Summary,
    summarise_calls,
    summarise_gpu,
    summarise_ranges,
)
from gputime.analyses.unified_memory import UnifiedMemory, unified_memory
from gputime.analyses.what_if.changes import Change
from gputime.analyses.what_if.projection import Projection, project
from gputime.profile.profile import Profile

_S = TypeVar("_S", bound=Summary)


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
class Report:
    profile: str
    run: Run
    selection: Selection
    capture: Capture
    last_seen: list[LastSeen]
    accounting: list[Account]
    findings: list[Finding]
    ranks: Ranks | None
    what_if: Projection | None
    gpu: list[GpuSummary]
    source_lines: list[SourceLine] | None  # None where no launch has a line
    calls: list[CallSummary]
    ranges: list[RangeSummary]
    memory: list[MemoryUse]
    unified_memory: UnifiedMemory | None
    openacc: list[Region]
    counters: Counters | None
    samples: list[Sampled]


def build_report(whole: Profile, options: ReportOptions) -> Report:
    """The verdict is on the whole profile, whatever is selected. The accounting and the findings
    ignore a choice of kernels or ranges, since the work that it left out would look like idleness."""
    selection = options.selection
    profile = select(whole, selection)
    unbroken = select(whole, replace(selection, kernel=None, range=None))
    sources = SourceMap(whole)

    def explain() -> tuple[list[Account], list[Finding], Ranks | None]:
        times = account_for(
            select(whole, Selection(device=selection.device, process=selection.process)),
            selection.from_ns,
            selection.to_ns,
        )
        is_job = options.compares_ranks and len(whole.processes) > 1 and selection == Selection()
        ranks = compare_ranks(total_ranks(whole, times)) if is_job else None
        return [time.account for time in times], find(unbroken, times, sources), ranks

    # The sweep is mostly NumPy on one core, and the rest mostly DuckDB, so they run side by side.
    with ThreadPoolExecutor(1) as pool:
        explanation = pool.submit(explain)
        launches = total_launches(profile)
        gpu, calls = summarise_gpu(profile), summarise_calls(profile, options.unfold)
        ranges = summarise_ranges(profile, launches.gpu_ns_by_range)
        capture = judge_capture(whole)
        memory, unified = memory_use(unbroken, sources), unified_memory(unbroken, sources)
        accounts, findings, ranks = explanation.result()
    return Report(
        profile=whole.name,
        run=_run(whole),
        selection=selection,
        capture=capture,
        last_seen=last_seen(whole, sources),
        accounting=accounts,
        findings=findings,
        ranks=ranks,
        what_if=project(unbroken, accounts, options.what_if) if options.what_if else None,
        gpu=_sorted(gpu, options.sort),
        source_lines=_sorted_lines(total_lines(launches, sources), options.sort) or None,
        calls=_sorted(with_callers(calls, profile, sources), options.sort),
        ranges=_sorted(ranges, options.sort),
        memory=memory,
        unified_memory=unified,
        openacc=openacc_regions(unbroken, sources),
        counters=counters(profile),
        samples=sampled(unbroken) if selection.keeps_all_work else [],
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
        metrics=profile.options.metrics,
    )


def _sorted(rows: Sequence[_S], by: str) -> list[_S]:
    if by == "name":
        return sorted(rows, key=lambda row: row.name)
    column = "calls" if by == "calls" else f"{by}_ns"
    return sorted(rows, key=lambda row: -(getattr(row, column) or 0))


def _sorted_lines(lines: list[SourceLine], by: str) -> list[SourceLine]:
    if by == "name":
        return sorted(lines, key=lambda each: (each.file or "", each.line or 0))
    return sorted(lines, key=lambda each: -each.launches) if by == "calls" else lines
