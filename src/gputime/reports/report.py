"""The report as the Python library gives it: the analyses' results, with their sentences."""

from dataclasses import dataclass, field

from gputime.analyses.capture.last_seen import LastSeen
from gputime.analyses.counters.samples import Sampled
from gputime.analyses.critical_path.totals import CriticalPath
from gputime.analyses.history.change import StepChange
from gputime.analyses.host.stages import HostTime
from gputime.analyses.memory.allocations import MemoryUse
from gputime.analyses.memory.tensors import TensorMemory
from gputime.analyses.memory.unified import UnifiedMemory
from gputime.analyses.origins.breakdown import Breakdown
from gputime.analyses.origins.lines import SourceLine
from gputime.analyses.ranks.collectives import CollectiveTotal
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
from gputime.reports.wording.kernel_lines import KernelLines, describe_lines
from gputime.reports.wording.what_if import Projection, describe_projection

_WHY_NULL = {
    "step": "No repeating step was found. An NVTX range around each step marks them.",
    "step_change": "No lasting change of the step time was found. That needs 10 s of steps, and no filter.",
    "host": "There are no stack samples of the CPU. Only gputime's own recordings on Linux have them.",
    "breakdown": "No GPU work has a layer. Choose another grouping with --by.",
    "ranks": "The profile has fewer than two ranks, or a filter is set.",
    "critical_path": "It was not asked for with --critical-path.",
    "what_if": "It was not asked for with --what-if.",
    "source_lines": "No launch has a source line. For compiled code, build with -g and record with --stacks native.",
    "unified_memory": "No migration or page fault of managed memory was recorded.",
    "counters": "No hardware counters were recorded. Record with --metrics.",
}
_NOT_ABOUT_STEPS = "The options or the hardware counters make this a report on the whole run."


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
    collectives: list[CollectiveTotal] = field(default_factory=list)
    critical_path: CriticalPath | None = None
    step_change: StepChange | None = None
    kernel_lines: list[KernelLines] = field(default_factory=list)  # with --kernel-lines

    @property
    def why_null(self) -> dict[str, str]:
        """Returns the reason for each section that is None."""
        reasons = _WHY_NULL | ({} if self.has_no_steps else {"step": _NOT_ABOUT_STEPS})
        return {section: why for section, why in reasons.items() if getattr(self, section) is None}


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
        kernel_lines=list(map(describe_lines, analysis.sampled_kernels)),
        step=analysis.step,
        step_change=analysis.step_change,
        breakdown=analysis.breakdown,
        has_no_steps=analysis.has_no_steps,
        host=analysis.host,
        collectives=analysis.collectives,
        critical_path=analysis.critical_path,
        tensor_memory=analysis.tensor_memory,
    )
