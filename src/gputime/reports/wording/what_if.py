"""Puts a projection's changes and assumptions into words."""

from dataclasses import dataclass

from gputime.analyses.what_if.changes import Change
from gputime.analyses.what_if.projection import (
    Assumption,
    CappedKernel,
    ProjectedStep,
    ProjectedTime,
)

_ASSUMPTIONS = {
    Assumption.SAME_HOST_WORK: "The CPU's own work takes as long as it did, and its threads keep their order.",
    Assumption.ONLY_LAUNCH_CALLS: "Only the launch calls get faster, not the code between them.",
    Assumption.SAME_COMMUNICATION: "Communication takes as long as it did.",
    Assumption.LESS_WAITING: "The waiting for other ranks inside each collective shrinks with it.",
    Assumption.ROOFLINE: "Each kernel gets faster until another part of the GPU limits it. Those that are "
    "latency-bound or were not measured stay as they are.",
    Assumption.REPLAYED_LAUNCHES: "Launches that were replayed count with their measured durations, "
    "as if the CPU had waited for each.",
    Assumption.PAGE_FAULTS: "Kernels wait for managed memory here, and that would not really get faster with them.",
    Assumption.CORES: "A kernel uses no more multiprocessors than it has blocks. The slow end is for kernels "
    "that memory bandwidth holds back, since that may not grow with the cores.",
    Assumption.NO_CALLS: "This profile has no CUDA calls, so these are bounds: all of the saving, or none.",
    Assumption.NO_EVENTS: "This source does not say which stream waited for which, "
    "so one bound assumes that none waited and the other that all did.",
    Assumption.CALLBACKS: "The CPU may wait for its stream callbacks outside CUDA, as JAX does, so the bounds "
    "assume that it always did and that it never did.",
    Assumption.SEVERAL_PROCESSES: "Each process is replayed alone, and the longest counts.",
}


@dataclass(frozen=True)
class Projection:
    changes: list[str]
    wall_ns: int
    projected_ns: int | None  # None where only a range is known
    low_ns: int
    high_ns: int
    assumptions: list[str]
    capped_kernels: list[CappedKernel]  # their grids are too small for the added cores
    step: ProjectedStep | None = None


def describe_projection(time: ProjectedTime) -> Projection:
    return Projection(
        changes=list(map(_describe_change, time.changes)),
        wall_ns=time.wall_ns,
        projected_ns=time.projected_ns,
        low_ns=time.low_ns,
        high_ns=time.high_ns,
        assumptions=[_ASSUMPTIONS[each] for each in time.assumptions],
        capped_kernels=time.capped_kernels,
        step=time.step,
    )


def _describe_change(change: Change) -> str:
    if change.target in ("cores", "compute", "bandwidth"):
        return f"{change.factor:g}× the {change.target}"
    return f"{repr(change.kernel) if change.kernel else change.target} {change.factor:g}× as fast"
