from gputime.analyses.findings.idle import AllocationInLoop, IdleGaps, LaunchBound, NeedlessSync
from gputime.reports.wording.findings.advice import (
    KEEP_ON_DEVICE,
    Advice,
    Wordings,
    at_lines,
    how_many,
)
from gputime.units import format_time

_UNEVEN = 4  # if the longest gap is this many times the mean, the mean describes no gap


def _launch_bound(flaw: LaunchBound) -> Advice:
    return Advice(
        "launch_bound",
        f"Launch-bound: the GPU waited for {how_many(flaw, flaw.gaps, 'launch', 'launches')}{at_lines(flaw.where)}, "
        f"{format_time((flaw.at_stake_ns or 0) / flaw.gaps)} each.",
        "Replay them as a CUDA graph, fuse kernels, or give each one more work.",
        {"gaps": flaw.gaps, "idle_ns": flaw.idle_ns},
        fix_in_openacc="Add `async` to the regions and wait once, or merge them.",
    )


def _needless_sync(flaw: NeedlessSync) -> Advice:
    return Advice(
        "needless_sync",
        f"The CPU synchronised {how_many(flaw, flaw.synchronisations, 'time')}{at_lines(flaw.where)}, "
        "each time just before it launched more work, so the GPU was left idle.",
        "Synchronise once, after the loop. "
        "Copying a value from or to the GPU, as cudaMemcpy and .item() do, synchronises too.",
        {"synchronisations": flaw.synchronisations, "idle_ns": flaw.at_stake_ns},
        fix_in_openacc="Add `async` to the regions and wait once.",
    )


def _allocation_in_loop(flaw: AllocationInLoop) -> Advice:
    return Advice(
        "allocation_in_loop",
        f"The GPU stood idle while memory was allocated and freed "
        f"{how_many(flaw, flaw.frees, 'time')}{at_lines(flaw.where)}.",
        "Allocate once and reuse it; for device memory, a pool does that (cudaMallocAsync).",
        {"frees": flaw.frees, "idle_ns": flaw.at_stake_ns},
        fix_in_openacc=KEEP_ON_DEVICE,
    )


def _idle_gaps(flaw: IdleGaps) -> Advice:
    before, after = (str(each) if each else None for each in (flaw.line_before, flaw.line_after))
    where = f" in range {flaw.range[:40]!r}" if flaw.range else ""
    if flaw.line_before and flaw.line_before == flaw.line_after:
        where += f", between launches at {before}"
    elif sides := [
        f"{side} {line}" for side, line in (("after", before), ("before", after)) if line
    ]:
        where += f", {' and '.join(sides)}"
    return Advice(
        "idle_gaps",
        f"The GPU sat idle {_how_long(flaw)} while the CPU did other work{where}.",
        "Speed that work up, or overlap it with the GPU's."
        + (" If it is a data loader, add workers." if flaw.is_recurring else ""),
        {
            "gaps": flaw.gaps,
            "range": flaw.range,
            "line_before": before,
            "line_after": after,
            "longest_start_ns": flaw.longest.start_ns,
        },
        place=after or before or flaw.range,
    )


def _how_long(flaw: IdleGaps) -> str:
    mean_ns = (flaw.at_stake_ns or 0) / flaw.gaps
    times = how_many(flaw, flaw.gaps, "time")
    if flaw.longest.ns > _UNEVEN * mean_ns:
        return f"{times}, for up to {format_time(flaw.longest.ns)},"
    if flaw.gaps > 1 or flaw.steps == 1:
        return f"{times}, {format_time(mean_ns)} each,"
    return f"{'once ' if flaw.steps else ''}for {format_time(mean_ns)}"


WORDINGS: Wordings = {
    LaunchBound: _launch_bound,
    NeedlessSync: _needless_sync,
    AllocationInLoop: _allocation_in_loop,
    IdleGaps: _idle_gaps,
}
