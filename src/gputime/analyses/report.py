"""Runs every analysis that a report needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from gputime.analyses.capture.last_seen import LastSeen, last_seen
from gputime.analyses.capture.verdict import Verdict, judge_capture
from gputime.analyses.counters.by_kernel import MeasuredCounters, measured_counters
from gputime.analyses.counters.kernel_lines import SampledKernel, sampled_kernels
from gputime.analyses.counters.samples import Sampled, sampled
from gputime.analyses.critical_path.totals import CriticalPath, critical_path
from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.ranking import find_flaws
from gputime.analyses.history.change import StepChange, step_change
from gputime.analyses.host.stages import HostTime, host_time
from gputime.analyses.memory.allocations import MemoryUse, memory_use
from gputime.analyses.memory.tensors import TensorMemory, tensor_memory
from gputime.analyses.memory.unified import UnifiedMemory, unified_memory
from gputime.analyses.origins.breakdown import Breakdown, Grouper
from gputime.analyses.origins.flops import FlopCount
from gputime.analyses.origins.lines import SourceLine, line_table
from gputime.analyses.origins.totals import origin_totals
from gputime.analyses.ranks.collectives import CollectiveTotal, collective_totals
from gputime.analyses.ranks.comparison import Ranks, compare_ranks
from gputime.analyses.ranks.totals import total_ranks
from gputime.analyses.steps.cost import StepCost, step_cost
from gputime.analyses.steps.scope import StepScope, step_scope
from gputime.analyses.sweep.summary import Summary, summarise
from gputime.analyses.time.accounting import Account
from gputime.analyses.totals.openacc import Region, openacc_regions
from gputime.analyses.totals.reducers import Tables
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
    by: str | None = None  # one of ASPECTS
    steps: tuple[int, int] | None = None  # the first and the last
    whole_run: bool = False
    critical_path: bool = False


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
    step: StepCost | None
    step_change: StepChange | None
    host: HostTime | None
    has_no_steps: bool
    breakdown: Breakdown | None
    flaws: list[Flaw]
    ranks: Ranks | None
    collectives: list[CollectiveTotal]
    critical_path: CriticalPath | None
    what_if: ProjectedTime | None
    gpu: list[GpuSummary]
    source_lines: list[SourceLine]
    calls: list[CallSummary]
    ranges: list[RangeSummary]
    memory: list[MemoryUse]
    tensor_memory: list[TensorMemory]
    unified_memory: UnifiedMemory | None
    openacc: list[Region]
    counters: MeasuredCounters | None
    samples: list[Sampled]
    sampled_kernels: list[SampledKernel]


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
    span = bounds(selection.from_ns, selection.to_ns)
    timed = summarise(of_all_time, span, options.steps)
    everything, unbroken, selected = summarise(whole), summarise(in_time), summarise(chosen)

    scope = _scope(timed, None if selection.keeps_all_work else selected, options)
    accounts = [time.account for time in timed.times]
    uses = memory_use(unbroken)
    is_job = options.compares_ranks and len(whole.processes) > 1 and selection == Selection()
    return Analysis(
        run=_run(whole),
        verdict=judge_capture(whole),
        last_seen=last_seen(everything),
        accounting=accounts,
        step=step_cost(scope, options.unfold) if scope else None,
        step_change=step_change(scope)
        if scope and selection == Selection() and not options.steps
        else None,
        host=host_time(timed, span),
        has_no_steps=not (
            whole.has("metrics") or any(each.steps for each in timed.processes.values())
        ),
        breakdown=_breakdown(scope, selected, unbroken, options),
        flaws=find_flaws(unbroken, timed, in_steps=scope is not None),
        ranks=compare_ranks(total_ranks(timed)) if is_job else None,
        collectives=collective_totals(unbroken, scope) if selection.keeps_all_work else [],
        critical_path=critical_path(timed, scope, span, options.by or "layer", options.unfold)
        if options.critical_path
        else None,
        what_if=project(unbroken, accounts, options.what_if, scope) if options.what_if else None,
        gpu=_sorted(gpu_table(selected), options.sort),
        source_lines=_sorted_lines(line_table(selected), options.sort),
        calls=_sorted(call_table(selected, options.unfold), options.sort),
        ranges=_sorted(range_table(selected), options.sort),
        memory=uses,
        tensor_memory=tensor_memory(unbroken, timed, uses),
        unified_memory=unified_memory(unbroken),
        openacc=openacc_regions(in_time, unbroken.model.sources),
        sampled_kernels=sampled_kernels(selected),
        counters=measured_counters(selected),
        samples=sampled(in_time) if selection.keeps_all_work else [],
    )


def _scope(timed: Summary, filtered: Summary | None, options: ReportOptions) -> StepScope | None:
    """Returns the steps that the report is about, or None if it is about the whole run."""
    # Counters stretch the steps. Medians and extremes are those of the whole run's launches.
    is_unfit = timed.model.profile.has("metrics") or options.sort in ("median", "min", "max")
    if options.steps:
        return step_scope(timed, filtered, options.steps)
    scope = None if options.whole_run or is_unfit else step_scope(timed, filtered, None)
    return scope if scope and len(scope.selected.work.groups) else None


def _breakdown(
    scope: StepScope | None, selected: Summary, unfiltered: Summary, options: ReportOptions
) -> Breakdown | None:
    aspect = options.by or "layer"
    if scope:
        found = scope.breakdown(aspect, options.unfold)
    else:
        processes = [
            each
            for each in selected.processes.values()
            if options.by or each.work.scopes or each.model.profile.has("frames")
        ]
        totals = [total for each in processes for total in origin_totals(each.model, each.work)]
        flops = [
            FlopCount(each.model, Tables(each.work, each.calls, each.ranges))
            for each in (unfiltered.processes.values() if aspect == "operator" else ())
        ]
        found = Grouper(totals, None, options.unfold).by(aspect, flops)
    return found if found.rows or options.by else None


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
