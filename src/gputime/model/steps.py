"""The steps of a process: where each begins, and which of them show its steady state."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from gputime.model.intervals import Intervals
from gputime.profile.columns import Numbers

_SLOWER_THAN_STEADY, _FAR_SLOWER = 1.25, 2
_SETTLED_STEPS = 3


class StepKind(IntEnum):
    STEADY = 0
    WARM_UP = 1
    OTHER_WORK = 2  # it also holds an evaluation, a prefill or the like
    WATCHED = 3  # by --operators, which slows the CPU
    PARTIAL = 4  # the last one, or one that a recording window cuts

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Steps:
    """A step lasts from the start of its first GPU work until the next step's, so what lies between counts."""

    name: str | None  # of the range that marks them; None if they were found from the launches
    edges: Numbers  # the start of each step, and then the end of the last
    cpu_edges: Numbers  # when the work at those edges was launched
    kinds: Numbers
    counted: Numbers  # whether each is in the figures: the steady ones, unless the user has chosen
    warm_up_ns: int
    other_work: str | None = None  # the function or kernel that sets the steps of that kind apart

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def durations(self) -> Numbers:
        return np.diff(self.edges)

    @cached_property
    def count(self) -> int:
        """Returns the number of steps that are counted."""
        return int(self.counted.sum())

    @cached_property
    def on_gpu(self) -> Intervals:
        """Returns the time of the counted steps."""
        return _spans(self.edges, self.counted)

    @cached_property
    def on_cpu(self) -> Intervals:
        return _spans(self.cpu_edges, self.counted)

    @property
    def warm_up_end_ns(self) -> int:
        """A first step that `--operators` watched counts as warm-up too."""
        last = self.of_kind(StepKind.WARM_UP).max(initial=-1)
        return int(self.edges[max(last + 1, int(self.kinds[0] == StepKind.WATCHED))])

    def of_kind(self, kind: StepKind) -> Numbers:
        return np.flatnonzero(self.kinds == kind)

    def wholly_watched(self, operators: Intervals) -> Self:
        """Counts the steps that `--operators` watched from their start to their end."""
        is_watched = np.concatenate(([False], self.kinds == StepKind.WATCHED, [False]))
        is_inner = is_watched[:-2] & is_watched[1:-1] & is_watched[2:]
        # One watch may end in a step, and the next begin in it.
        calls = np.diff(np.searchsorted(operators.starts, self.cpu_edges)) * is_inner
        return replace(self, counted=is_inner & (calls == calls.max()))

    def between(self, start_ns: int, end_ns: int) -> Self:
        """Counts only the steady steps that lie wholly in this span."""
        is_inside = (self.edges[:-1] >= start_ns) & (self.edges[1:] <= end_ns)
        return replace(self, counted=self.counted & is_inside)

    def chosen(self, first: int, last: int) -> Self:
        """Counts these steps, whatever their kind."""
        numbers = np.arange(len(self))
        return replace(self, counted=(numbers >= first) & (numbers <= last))


def warm_up_steps(periods: Numbers) -> int:
    """Returns how many of these periods, from the first, are slower than the later ones."""
    if not len(periods):
        return 0
    # The mean counts too, since a CPU that runs ahead of the GPU takes its steps in bursts.
    later = periods[len(periods) // 2 :]
    usual = max(np.median(later), later.mean())
    first = int(np.argmax(periods <= _SLOWER_THAN_STEADY * usual))
    # Compilers and graph captures often let one step run at full speed before they take their time.
    while (
        slow := np.flatnonzero(periods[first : first + _SETTLED_STEPS] > _FAR_SLOWER * usual)
    ).size:
        if 4 * (first + slow[-1] + 1) > len(periods):
            break
        first += int(slow[-1]) + 1
    return first


def _spans(edges: Numbers, is_counted: Numbers) -> Intervals:
    changes = np.flatnonzero(np.diff(is_counted, prepend=False, append=False))
    return Intervals.union_of(edges[changes[0::2]], edges[changes[1::2]])
