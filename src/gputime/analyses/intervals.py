"""Sets of half-open time intervals, held as arrays."""

from dataclasses import dataclass

import numpy as np

from gputime.profile.columns import Numbers


@dataclass(frozen=True)
class Intervals:
    """Sorted, and neither overlapping nor touching."""

    starts: Numbers
    ends: Numbers

    @classmethod
    def union_of(cls, starts: Numbers, ends: Numbers) -> "Intervals":
        kept = np.flatnonzero(ends > starts)
        order = kept[np.argsort(starts[kept], kind="stable")]
        starts, reach = starts[order], np.maximum.accumulate(ends[order])
        opens = np.ones(len(starts), bool)
        opens[1:] = starts[1:] > reach[:-1]
        return cls(starts[opens], reach[np.roll(opens, -1)])

    def __len__(self) -> int:
        return len(self.starts)

    def contains(self, times: Numbers) -> Numbers:
        opened = np.searchsorted(self.starts, times, "right")
        return np.asarray(opened > np.searchsorted(self.ends, times, "right"))
