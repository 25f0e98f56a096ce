"""Sets of half-open time intervals, held as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gputime.analyses.arrays import is_sorted
from gputime.profile.columns import LARGEST, Numbers


@dataclass(frozen=True)
class Intervals:
    """Sorted, and neither overlapping nor touching."""

    starts: Numbers
    ends: Numbers

    @classmethod
    def union_of(cls, starts: Numbers, ends: Numbers) -> "Intervals":
        if not (kept := ends > starts).all():
            starts, ends = starts[kept], ends[kept]
        if not is_sorted(starts):
            order = np.argsort(starts, kind="stable")
            starts, ends = starts[order], ends[order]
        reach = np.maximum.accumulate(ends)
        opens = np.ones(len(starts), bool)
        opens[1:] = starts[1:] > reach[:-1]
        return cls(starts, reach) if opens.all() else cls(starts[opens], reach[np.roll(opens, -1)])

    @classmethod
    def of(cls, spans: Iterable[tuple[int, int]]) -> "Intervals":
        return cls.union_of(*np.array(list(spans), np.int64).reshape(-1, 2).T)

    @classmethod
    def joined(cls, *sets: "Intervals") -> "Intervals":
        starts = np.concatenate([each.starts for each in sets])
        return cls.union_of(starts, np.concatenate([each.ends for each in sets]))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def total(self) -> int:
        return int((self.ends - self.starts).sum())

    def contains(self, times: Numbers) -> Numbers:
        opened = np.searchsorted(self.starts, times, "right")
        return np.asarray(opened > np.searchsorted(self.ends, times, "right"))

    def time_in_each(self, others: "Intervals") -> Numbers:
        """How much of each of the others lies in these."""
        if not len(self) or not len(others):
            return np.zeros(len(others), np.int64)
        return np.asarray(self._covered_before(others.ends) - self._covered_before(others.starts))

    def time_in(self, others: "Intervals") -> int:
        if (
            len(others) == 1
            and len(self)
            and others.starts[0] <= self.starts[0] <= self.ends[-1] <= others.ends[0]
        ):
            return self.total
        many, few = (self, others) if len(self) > len(others) else (others, self)
        return int(many.time_in_each(few).sum())

    def clipped(self, start: int, end: int) -> "Intervals":
        first, last = np.searchsorted(self.ends, start, "right"), np.searchsorted(self.starts, end)
        last = last if start < end else first
        return Intervals(
            np.maximum(self.starts[first:last], start), np.minimum(self.ends[first:last], end)
        )

    def without(self, others: "Intervals") -> "Intervals":
        if len(self) == 1:
            return others.clipped(self.starts[0], self.ends[0])._gaps(self.starts[0], self.ends[0])
        outside = self._gaps(-LARGEST, LARGEST)
        return Intervals.joined(outside, others)._gaps(-LARGEST, LARGEST)

    def _gaps(self, start: int, end: int) -> "Intervals":
        starts, ends = np.concatenate(([start], self.ends)), np.concatenate((self.starts, [end]))
        kept = slice(int(ends[0] <= starts[0]), len(starts) - int(ends[-1] <= starts[-1]))
        return Intervals(starts[kept], ends[kept])

    @cached_property
    def _before(self) -> Numbers:
        return np.concatenate(([0], np.cumsum(self.ends - self.starts)))

    def _covered_before(self, times: Numbers) -> Numbers:
        opened = np.searchsorted(self.starts, times, "right")
        still_open = np.where(opened > 0, np.maximum(self.ends[opened - 1] - times, 0), 0)
        return np.asarray(self._before[opened] - still_open)
