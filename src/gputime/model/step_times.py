"""Tells when the launches at the edges of steps ran, mostly without reading the events again.

Each slice keeps the times of the few launches that seemed to begin a step when it was swept. It is read
again only if another of its launches is asked for.
"""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from gputime.model.arrays import NO_ROW, no_numbers, rows_with
from gputime.model.launch_order import LaunchOrder, Moments
from gputime.profile.columns import LARGEST, Numbers


class Marks(Struct):
    """The times that one slice keeps. They always include its first launch and its last."""

    moments: Moments
    # For each of these, `moments` has the first launch that was made after it.
    range_starts: Numbers

    @classmethod
    def none(cls) -> "Marks":
        return cls(Moments.empty(), no_numbers())

    def add(self, every: Moments, positions: Numbers, range_starts: Numbers) -> None:
        """Keeps more of the slice's launches: those at these positions, and those after these times."""
        after_ranges = np.searchsorted(every.cpu_starts, range_starts)
        is_kept = np.zeros(len(every) + 1, bool)
        wanted = np.concatenate(
            ([0, len(every) - 1], self.moments.positions, positions, after_ranges)
        )
        is_kept[np.minimum(wanted[wanted >= 0], len(every))] = True
        self.moments = every[np.flatnonzero(is_kept[:-1])]
        self.range_starts = np.union1d(self.range_starts, range_starts)


class StepClock:
    def __init__(
        self, order: LaunchOrder, marks: Sequence[Marks], read: Callable[[int], Moments]
    ) -> None:
        """`marks` has an element for each slice, and `read` gives all the times of the slice with that number."""
        self._marks = marks
        self._read = read
        self._ends = np.cumsum([each.length for each in order.pieces])

    def at(self, positions: Numbers) -> Moments:
        """Returns the times of the launches at these sorted positions, without those past the last launch."""
        found = []
        for number, own in self._by_slice(positions, np.searchsorted(positions, self._ends)):
            marks, own = self._marks[number], own - (self._ends[number - 1] if number else 0)
            if (rows_with(marks.moments.positions, own) == NO_ROW).any():
                marks.add(self._read(number), own, no_numbers())
            found.append(marks.moments[np.searchsorted(marks.moments.positions, own)])
        return Moments.joined(found)

    def after(self, times: Numbers) -> Moments:
        """Returns the first launch that was made at or after each of these sorted times, while there is one.

        Its position counts from the start of the whole sequence.
        """
        latest = np.maximum.accumulate(
            [each.moments.cpu_starts.max(initial=-LARGEST) for each in self._marks]
        )
        found = []
        for number, own in self._by_slice(times, np.searchsorted(times, latest, "right")):
            marks = self._marks[number]
            if not np.isin(own[own > marks.moments.cpu_starts[0]], marks.range_starts).all():
                marks.add(self._read(number), no_numbers(), own)
            rows = marks.moments[np.searchsorted(marks.moments.cpu_starts, own)]
            before = self._ends[number - 1] if number else 0
            found.append(Moments(rows.positions + before, rows.starts, rows.cpu_starts))
        return Moments.joined(found)

    @staticmethod
    def _by_slice(values: Numbers, ends: Numbers) -> list[tuple[int, Numbers]]:
        return [(number, own) for number, own in enumerate(np.split(values, ends)[:-1]) if len(own)]
