"""Finds the innermost of one thread's spans around a moment."""

import numpy as np

from gputime.profile.columns import Numbers

OUTSIDE = -1


class Nesting:
    """Spans are known by their rows in the arrays that were given."""

    def __init__(self, starts: Numbers, ends: Numbers) -> None:
        self._rows = np.lexsort((-ends, starts))
        self._starts, self._ends = starts[self._rows], ends[self._rows]
        # Each span points to an earlier one, and follows that one's pointer until it is around it.
        self._around = np.arange(len(starts)) - 1
        open_ = np.arange(1, len(starts))
        while len(open_ := open_[self._ends[self._around[open_]] < self._ends[open_]]):
            self._around[open_] = self._around[self._around[open_]]
            open_ = open_[self._around[open_] != OUTSIDE]

    def parents(self) -> Numbers:
        """Returns, for each span, the innermost one around it, or OUTSIDE."""
        parents = np.empty(len(self._rows), np.int64)
        parents[self._rows] = np.append(self._rows, OUTSIDE)[self._around]
        return parents

    def innermost(self, times: Numbers) -> Numbers:
        """Returns, for each time, the innermost span that holds it, or OUTSIDE."""
        found = np.searchsorted(self._starts, times, "right") - 1
        open_ = np.flatnonzero(found != OUTSIDE)
        while len(open_ := open_[self._ends[found[open_]] <= times[open_]]):
            found[open_] = self._around[found[open_]]
            open_ = open_[found[open_] != OUTSIDE]
        return np.asarray(np.append(self._rows, OUTSIDE)[found])
