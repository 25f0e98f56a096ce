"""The report as the Python library gives it: the analyses' results, with their sentences."""

from dataclasses import dataclass, field

from gputime.analyses.capture.last_seen import LastSeen
from gputime.analyses.counters.samples import Sampled
from gputime.analyses.host.stages import HostTime
from gputime.analyses.memory.allocations import MemoryUse
from gputime.analyses.memory.tensors import TensorMemory
from gputime.analyses.memory.unified import UnifiedMemory
from gputime.analyses.origins.breakdown import Breakdown
from gputime.analyses.origins.lines import SourceLine
from gputime.analyses.ranks.comparison import Ranks
from gputime.analyses.report import ReportOptions, Run, analyse
from gputime.analyses.steps.cost import StepCost
from gputime.analyses.time.accounting import Account
from gputime.analyses.totals.openacc import Region
from gputime.analyses.totals.tables import CallSummary, GpuSummary, RangeSummary
from gputime.model.selection import Selection
from gputime.profile.profile import Profile
from gputime.reports.wording.capture import Capture, describe_capture
from gputime.reports.wording.counters import Counters, describe_counters
from gputime.reports.wording.findings.finding import Finding, describe_flaw
from gputime.reports.wording.what_if import Projection, describe_projection


@dataclass(frozen=True)
class Report:
    """The attributes are public, and have the names of the JSON report's keys."""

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
    step: StepCost | None = None  # None if the report is about the whole run
    breakdown: Breakdown | None = None
    has_no_steps: bool = False
    host: HostTime | None = None  # None if there are no samples
    tensor_memory: list[TensorMemory] = field(default_factory=list)  # with --memory


def build_report(profile: Profile, options: ReportOptions) -> Report:
    analysis = analyse(profile, options)
    return Report(
        profile=profile.name,
        run=analysis.run,
        selection=options.selection,
        capture=describe_capture(analysis.verdict),
        last_seen=analysis.last_seen,
        accounting=analysis.accounting,
        findings=list(map(describe_flaw, analysis.flaws)),
        ranks=analysis.ranks,
        what_if=describe_projection(analysis.what_if) if analysis.what_if else None,
        gpu=analysis.gpu,
        source_lines=analysis.source_lines or None,
        calls=analysis.calls,
        ranges=analysis.ranges,
        memory=analysis.memory,
        unified_memory=analysis.unified_memory,
        openacc=analysis.openacc,
        counters=describe_counters(analysis.counters) if analysis.counters else None,
        samples=analysis.samples,
        step=analysis.step,
        breakdown=analysis.breakdown,
        has_no_steps=analysis.has_no_steps,
        host=analysis.host,
        tensor_memory=analysis.tensor_memory,
    )
