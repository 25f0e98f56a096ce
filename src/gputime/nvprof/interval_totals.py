"""Totals of durations over many intervals of one sequence, in time that does not grow with their overlap.

The sequence is summed in aligned blocks of 1, 2, 4, ... positions. Any interval is made of at most two
blocks of each size, so a thousand nested intervals do not read their contents a thousand times.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputime.exporters.batches import repeat_rows
from gputime.profile.columns import Numbers


class KeyedTotals(NamedTuple):
    """Columns with the totals of each key and name. Keys and names are integers from 0."""

    keys: Numbers
    names: Numbers
    first_positions: Numbers
    counts: Numbers
    total_ns: Numbers
    min_ns: Numbers
    max_ns: Numbers

    @classmethod
    def of(cls, positions: Numbers, names: Numbers, ns: Numbers) -> "KeyedTotals":
        """Returns the totals of single durations, keyed by their position."""
        return cls(positions, names, positions, np.ones(len(ns), np.int64), ns, ns, ns).merged()

    def merged(self) -> "KeyedTotals":
        """Returns one row for each key and name, sorted by both."""
        if not len(self.keys):
            return self
        pairs = self.keys * (int(self.names.max()) + 1) + self.names
        order = np.argsort(pairs, kind="stable")
        firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        return KeyedTotals(
            self.keys[order[firsts]],
            self.names[order[firsts]],
            np.minimum.reduceat(self.first_positions[order], firsts),
            np.add.reduceat(self.counts[order], firsts),
            np.add.reduceat(self.total_ns[order], firsts),
            np.minimum.reduceat(self.min_ns[order], firsts),
            np.maximum.reduceat(self.max_ns[order], firsts),
        )

    def rows_of(self, key: int) -> Iterator[tuple[int, ...]]:
        """Yields the name, first position, count, total, minimum and maximum of a key's rows."""
        low, high = self.keys.searchsorted([key, key + 1])
        return zip(*(column[low:high].tolist() for column in self[1:]), strict=True)


def totals_in_intervals(
    by_position: KeyedTotals, owners: Numbers, lows: Numbers, highs: Numbers
) -> KeyedTotals:
    """Returns, for each owner, the totals of the positions inside its intervals.

    Interval `i` is `[lows[i], highs[i])` and belongs to `owners[i]`. A position counts once for an
    owner, even if that owner's intervals overlap.
    """
    owners, lows, highs = _without_overlaps(owners, lows, highs)
    blocks, totals = by_position, KeyedTotals(*(column[:0] for column in by_position))
    while (is_left := lows < highs).any():
        owners, lows, highs = owners[is_left], lows[is_left], highs[is_left]
        # Take the blocks at the edges that are not half of a larger block inside the interval.
        at_low, at_high = lows % 2 == 1, highs % 2 == 1
        taken = np.append(lows[at_low], highs[at_high] - 1)
        firsts = np.searchsorted(blocks.keys, taken)
        which, nth = repeat_rows(np.searchsorted(blocks.keys, taken, "right") - firsts)
        rows = firsts[which] + nth
        keys = np.append(owners[at_low], owners[at_high])[which]
        found = KeyedTotals(keys, *(column[rows] for column in blocks[1:]))
        totals = KeyedTotals(*map(np.append, totals, found)).merged()
        blocks = blocks._replace(keys=blocks.keys // 2).merged()
        lows, highs = (lows + 1) // 2, highs // 2
    return totals


def _without_overlaps(
    owners: Numbers, lows: Numbers, highs: Numbers
) -> tuple[Numbers, Numbers, Numbers]:
    """Cuts from each interval what an earlier one of its owner covers. That may leave it empty."""
    order = np.lexsort((lows, owners))
    owners, lows, highs = owners[order], lows[order], highs[order]
    offsets = owners * (int(highs.max(initial=0)) + 1)  # these keep the owners apart
    reached = np.maximum.accumulate(offsets + highs)
    lows[1:] = np.maximum(lows[1:], reached[:-1] - offsets[1:])
    return owners, lows, highs
