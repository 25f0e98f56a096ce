"""The gaps in which the host did other work: the longest one by one, and the rest added up."""

from collections.abc import Iterable
from typing import NamedTuple

_KEPT = 20_000


class LongGap(NamedTuple):
    ns: int  # without the time in CUDA calls and in the profiler
    start_ns: int
    end_ns: int
    stack_before: int
    stack_after: int
    compute_before_ns: int


class GapSum(NamedTuple):
    gaps: int
    ns: int
    longest: LongGap


class LongGaps:
    def __init__(self) -> None:
        self.single: list[LongGap] = []
        self.summed: dict[tuple[int, int], GapSum] = {}  # by the stacks before and after

    def keep(self, gaps: Iterable[LongGap]) -> None:
        self.single += gaps
        if len(self.single) > 2 * _KEPT:
            self.single.sort()
            self.add_up(self.single[:-_KEPT])
            del self.single[:-_KEPT]

    def add_up(self, gaps: Iterable[LongGap]) -> None:
        for gap in gaps:
            stacks = gap.stack_before, gap.stack_after
            count, ns, longest = self.summed.get(stacks) or (0, 0, gap)
            self.summed[stacks] = GapSum(count + 1, ns + gap.ns, max(longest, gap))
