"""Sets of half-open time intervals, held as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np

from gputime.model.arrays import is_sorted
from gputime.profile.columns import LARGEST, Numbers


@dataclass(frozen=True)
class Intervals:
    """A set of instants. Its intervals are sorted, and neither overlap nor touch."""

    starts: Numbers
    ends: Numbers

    @classmethod
    def union_of(cls, starts: Numbers, ends: Numbers) -> "Intervals":
        if not len(starts):
            return cls(starts, ends)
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
        if len(sets := tuple(each for each in sets if len(each))) < 2:
            return sets[0] if sets else NEVER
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
        """Returns, for each of the other intervals, how much of it lies in this set."""
        if not len(self) or not len(others):
            return np.zeros(len(others), np.int64)
        if 8 * len(self) < len(others) and others.are_disjoint:
            return self._time_in_the_few_touched(others)
        return np.asarray(self.time_before(others.ends) - self.time_before(others.starts))

    def _time_in_the_few_touched(self, others: "Intervals") -> Numbers:
        touched = np.zeros(len(others) + 1, np.int32)
        np.add.at(touched, np.searchsorted(others.ends, self.starts), 1)
        np.add.at(touched, np.searchsorted(others.starts, self.ends), -1)
        rows = np.flatnonzero(np.cumsum(touched[:-1]))
        ns = np.zeros(len(others), np.int64)
        ns[rows] = self.time_before(others.ends[rows]) - self.time_before(others.starts[rows])
        return ns

    @property
    def are_disjoint(self) -> bool:
        return bool((self.starts <= self.ends).all() and (self.ends[:-1] <= self.starts[1:]).all())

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
        if not len(self) or not len(others):
            return self
        if len(self) == 1:
            return others.clipped(self.starts[0], self.ends[0])._gaps(self.starts[0], self.ends[0])
        outside = self._gaps(-LARGEST, LARGEST)
        return Intervals.joined(outside, others)._gaps(-LARGEST, LARGEST)

    def within(self, others: "Intervals") -> "Intervals":
        if len(others) == 1:
            return self.clipped(others.starts[0], others.ends[0])
        return self.without(others._gaps(-LARGEST, LARGEST))

    def _gaps(self, start: int, end: int) -> "Intervals":
        starts, ends = np.concatenate(([start], self.ends)), np.concatenate((self.starts, [end]))
        kept = slice(int(ends[0] <= starts[0]), len(starts) - int(ends[-1] <= starts[-1]))
        return Intervals(starts[kept], ends[kept])

    @cached_property
    def _before(self) -> Numbers:
        return np.concatenate(([0], np.cumsum(self.ends - self.starts)))

    def time_before(self, times: Numbers) -> Numbers:
        """Returns, for each time, how much of this set lies before it."""
        if not len(self):
            return np.zeros(len(times), np.int64)
        opened = np.searchsorted(self.starts, times, "right")
        ns = np.minimum(times - self.ends.take(opened - 1, mode="clip"), 0)
        ns += self._before.take(opened)
        ns[opened == 0] = 0
        return np.asarray(ns)


def fingerprint_of(*sets: Intervals) -> bytes:
    digest = blake2b(digest_size=8)
    for each in sets:
        digest.update(np.concatenate(([len(each)], each.starts, each.ends)).astype("<i8").tobytes())
    return digest.digest()


NEVER = Intervals.of([])
ALWAYS = Intervals.of([(-LARGEST, LARGEST)])
