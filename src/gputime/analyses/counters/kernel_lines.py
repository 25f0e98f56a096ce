"""Where each kernel's warps spent their time, by source line and by reason."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from gputime.analyses.sweep.summary import Summary
from gputime.model.kernel_samples import Stalls, kernel_samples

_SMALLEST_SHARE = 0.01
Reason = tuple[str, str | None]  # CUPTI's name for it, and the unit that the instruction uses


@dataclass(frozen=True)
class LineShare:
    file: str
    line: int | None
    text: str | None
    share: float
    reasons: Counter[Reason]
    has_unknown_addresses: bool  # in global memory


@dataclass(frozen=True)
class SampledKernel:
    name: str
    total_ns: int
    samples: int
    reasons: Counter[Reason]
    lines: list[LineShare]  # none if it has no line information


def sampled_kernels(summary: Summary) -> list[SampledKernel]:
    """Returns those that the summary has work of, the longest first."""
    if not (samples := kernel_samples(summary.model.profile)):
        return []
    ns: Counter[str] = Counter()
    for process in summary.processes.values():
        for id, own_ns in process.work.groups.sum_by("label", "elapsed_ns").items():
            ns[process.work.labels[id].name] += own_ns
    return [_kernel(name, own, samples[name]) for name, own in ns.most_common() if name in samples]


def _kernel(name: str, ns: int, rows: list[Stalls]) -> SampledKernel:
    # Parts of the run may lack lines.
    rows = [each for each in rows if each.unit != "skipped"] or rows
    total = sum(each.samples for each in rows)
    by_line = defaultdict(list)
    for each in rows:
        if each.file:
            by_line[each.file, each.line].append(each)
    lines = [
        LineShare(
            file,
            line,
            own[0].text,
            sum(each.samples for each in own) / total,
            _reasons(own),
            own[0].unit == "global" and own[0].excess is None,
        )
        for (file, line), own in by_line.items()
    ]
    lines = sorted(
        (each for each in lines if each.share >= _SMALLEST_SHARE), key=lambda each: -each.share
    )
    return SampledKernel(name, ns, total, _reasons(rows), lines)


def _reasons(rows: list[Stalls]) -> Counter[Reason]:
    reasons: Counter[Reason] = Counter()
    for each in rows:
        reasons[each.reason, each.unit] += each.samples
    return reasons
