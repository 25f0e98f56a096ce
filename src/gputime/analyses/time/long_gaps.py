"""The gaps in which the CPU did other work: the longest one by one, and the rest added up."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from gputime.model.arrays import number_groups, sums_in_groups
from gputime.model.events import Rows
from gputime.profile.columns import Numbers

_KEPT = 40_000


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


class GapRows(Rows, frozen=True):
    """A row for each gap, or for several between the same two stacks. The first fields are LongGap's."""

    ns: Numbers
    starts: Numbers
    ends: Numbers
    stacks_before: Numbers
    stacks_after: Numbers
    compute_before_ns: Numbers
    counts: Numbers
    total_ns: Numbers

    def by_stacks(self) -> Self:
        if not len(self):
            return self
        groups, count = number_groups([self.stacks_before, self.stacks_after])
        longest = np.empty(count, np.int64)
        order = np.lexsort((self.starts, self.ns))
        longest[groups[order]] = order
        counts, total_ns = (
            sums_in_groups(groups, count, each) for each in (self.counts, self.total_ns)
        )
        return replace(self[longest], counts=counts, total_ns=total_ns)

    def sums(self) -> list[GapSum]:
        rows = zip(*(column.tolist() for column in astuple(self)), strict=True)
        return [GapSum(count, total_ns, LongGap(*longest)) for *longest, count, total_ns in rows]


class LongGaps(Struct, frozen=True):
    single: GapRows
    summed: GapRows

    @classmethod
    def of(cls, to_keep: GapRows, to_sum: GapRows) -> Self:
        """Keeps the `_KEPT` longest gaps of `to_keep` as separate rows.

        The rest of them, and all of `to_sum`, are summed by stack.
        """
        if len(to_keep) > _KEPT:
            order = np.lexsort((to_keep.starts, to_keep.ns))
            to_keep, to_sum = (
                to_keep[order[-_KEPT:]],
                GapRows.joined([to_sum, to_keep[order[:-_KEPT]]]),
            )
        return cls(to_keep[np.argsort(to_keep.starts)], to_sum.by_stacks())

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls.of(
            GapRows.joined([each.single for each in parts]),
            GapRows.joined([each.summed for each in parts]),
        )

    def after(self, compute_ns: int) -> Self:
        """Returns the same gaps, with this much more kernel time before each."""
        return type(self)(
            *(
                replace(each, compute_before_ns=each.compute_before_ns + compute_ns)
                for each in (self.single, self.summed)
            )
        )
