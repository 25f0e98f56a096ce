"""Says how the hardware counters were measured."""

from dataclasses import dataclass

from gputime.analyses.counters.by_kernel import (
    KernelCounters,
    MeasuredCounters,
    Measuring,
    RangeCounters,
)
from gputime.units import counted


@dataclass(frozen=True)
class Counters:
    plan: str
    passes: int | None
    kernels: list[KernelCounters]
    ranges: list[RangeCounters] | None  # with --metrics-by range


def describe_counters(counters: MeasuredCounters) -> Counters:
    return Counters(
        _plan(counters.measuring), counters.measuring.passes, counters.kernels, counters.ranges
    )


def _plan(measuring: Measuring) -> str:
    passes, how = measuring.passes, ""
    if passes == 1 and not measuring.replayed:
        how = ", in one pass with no replay"
    elif passes and measuring.by_rerun:
        how = f", over {passes} runs of the program"
    elif passes:
        which = "each" if measuring.chosen_launches else "the first 3 of each kernel and shape"
        how = f", by replaying {which}" + (f" {passes} times" if passes > 1 else "")
    sentences = [f"{measuring.measured:,} of {counted(measuring.kernels, 'kernel')} measured{how}."]
    if measuring.in_graphs:
        sentences.append("Kernels in graphs cannot be measured.")
    if measuring.replayed:
        sentences.append(
            "The replayed kernels' times are left out; those of calls and ranges include the measuring."
        )
    elif passes:
        sentences.append("The kernels ran one at a time, which adds idle time.")
    return " ".join(sentences)
