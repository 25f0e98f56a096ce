"""The gaps in which the host did other work: the longest one by one, and the rest added up."""

from typing import NamedTuple

import numpy as np

from gputime.profile.columns import Numbers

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
    """Takes gaps as an array with a row for each, and LongGap's fields as its columns."""

    def __init__(self) -> None:
        self.summed: dict[tuple[int, int], GapSum] = {}  # by the stacks before and after
        self._kept: Numbers = np.empty((0, len(LongGap._fields)), np.int64)

    def singly(self) -> list[LongGap]:
        return list(map(LongGap._make, self._kept.tolist()))

    def keep(self, gaps: Numbers) -> None:
        self._kept = np.concatenate((self._kept, gaps))
        if len(self._kept) > 2 * _KEPT:
            ns, start_ns, *_ = self._kept.T
            order = np.lexsort((start_ns, ns))
            self.add_up(self._kept[order[:-_KEPT]])
            self._kept = self._kept[order[-_KEPT:]]

    def add_up(self, gaps: Numbers) -> None:
        if not len(gaps):
            return
        ns, start_ns, _, before, after, _ = gaps.T
        order = np.lexsort((start_ns, ns, after, before))
        new_stacks = (np.diff(before[order]) != 0) | (np.diff(after[order]) != 0)
        for group in np.split(order, np.flatnonzero(new_stacks) + 1):
            gap = LongGap._make(gaps[group[-1]].tolist())
            stacks = gap.stack_before, gap.stack_after
            count, total_ns, longest = self.summed.get(stacks) or (0, 0, gap)
            self.summed[stacks] = GapSum(
                count + len(group), total_ns + int(ns[group].sum()), max(longest, gap)
            )
