"""What recording windows cover. The GPU lags behind the CPU, so that is more than their own time."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from gputime.model.arrays import number_groups
from gputime.model.events import CallKind, Rows, Spans
from gputime.model.intervals import Intervals
from gputime.model.slices import TimeSlice
from gputime.profile.columns import LARGEST, Numbers

_HELD_UP_NS = 1_000_000  # an idle GPU starts work, or ends a wait, within microseconds


class Covered(NamedTuple):
    stretches: Intervals  # the windows, each extended until the work launched in it has ended
    unseen: Intervals  # the parts of those in which the GPU ran work from before the window


class _WindowWork(Rows, frozen=True):
    opened: Numbers  # the window's start
    first_starts: Numbers
    last_ends: Numbers
    is_held_up: Numbers  # whether its first work started long after the GPU had received it

    def by_window(self) -> Self:
        groups, count = number_groups([self.opened])
        opened, first_starts, last_ends = (np.full(count, each) for each in (0, LARGEST, -LARGEST))
        opened[groups] = self.opened
        np.minimum.at(first_starts, groups, self.first_starts)
        np.maximum.at(last_ends, groups, self.last_ends)
        is_held_up = np.zeros(count, bool)
        is_held_up[groups[(self.first_starts == first_starts[groups]) & (self.is_held_up != 0)]] = (
            True
        )
        return type(self)(opened, first_starts, last_ends, is_held_up)


class WindowActivity(Struct, frozen=True):
    """A reducer of the work and the long waits in each window."""

    work: _WindowWork
    long_waits: Spans

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        windows = time_slice.process.windows
        if not len(windows):
            return cls(_WindowWork.empty(), Spans.empty())
        is_timed = (time_slice.work.starts <= time_slice.work.ends) & (
            time_slice.work.ends < LARGEST
        )
        work, launches = time_slice.work[is_timed], time_slice.launches[is_timed]
        launched = np.where(launches.is_known, launches.starts, work.starts)
        rows = np.searchsorted(windows.starts, launched, "right") - 1
        # The latest time at which the GPU can have received the work. A copy's call may wait for it.
        received = np.where(launches.kinds == CallKind.COPY, launches.starts, launches.ends)
        received = np.where(launches.is_known, received, windows.ends[rows])
        own = _WindowWork(
            windows.starts[rows], work.starts, work.ends, work.starts - _HELD_UP_NS > received
        )
        calls = time_slice.calls
        is_long_wait = (time_slice.call_kinds(calls) == CallKind.WAIT) & (
            calls.durations() > _HELD_UP_NS
        )
        return cls(own[rows >= 0].by_window(), calls[is_long_wait].spans())

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        work = _WindowWork.joined([each.work for each in parts])
        return cls(
            work.by_window() if len(work) else work,
            Spans.joined([each.long_waits for each in parts]),
        )

    def covered(self, windows: Spans) -> Covered:
        """Returns the time that the windows cover, and the parts in which unrecorded work ran.

        Work that was launched before a window opened is not recorded. Such work is assumed to
        have run if the window's first recorded work started late, or if the CPU had a long wait before it.
        """
        opened = windows.starts
        rows = np.searchsorted(opened, self.work.opened, "right") - 1
        first_work, reach = np.full(len(opened), LARGEST), windows.ends.copy()
        is_held_up = np.zeros(len(opened), bool)
        first_work[rows], is_held_up[rows] = self.work.first_starts, self.work.is_held_up
        reach[rows] = np.maximum(reach[rows], self.work.last_ends)
        reach = np.maximum.accumulate(reach)

        waits = self.long_waits
        rows = np.searchsorted(opened, waits.starts, "right") - 1
        is_early = (rows >= 0) & (waits.ends <= first_work[rows])
        waited_until = opened.copy()
        np.maximum.at(waited_until, rows[is_early], waits.ends[is_early])

        unseen_from = np.maximum(opened, np.concatenate(([-LARGEST], reach[:-1])))
        unseen_until = np.where(is_held_up, first_work, waited_until)
        has_past = opened > -LARGEST
        return Covered(
            Intervals.union_of(opened, reach),
            Intervals.union_of(unseen_from[has_past], unseen_until[has_past]),
        )
