"""Cuts a process into slices of time, so that memory does not grow with the length of a run."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from gputime.model.enclosing import operators_at
from gputime.model.event_tables import EVENT_TABLES
from gputime.model.events import (
    NO_CORRELATION,
    NONE,
    Calls,
    Ranges,
    Spans,
    Work,
    call_kind,
    work_kind,
)
from gputime.model.intervals import Intervals
from gputime.model.launches import Launches, launches_of
from gputime.model.run import ProcessModel
from gputime.model.stream_overlap import head_starts
from gputime.profile.columns import LARGEST, Numbers

ROWS_PER_SLICE = 400_000

_NEARBY_NS = 1_000_000_000  # a call further from a launch than this says nothing about its line


def slice_edges(process: ProcessModel, from_ns: int, until_ns: int) -> list[int]:
    """Returns the times in this span at which to cut, so that each slice has about ROWS_PER_SLICE events.

    It reads no events, but takes each file's to be spread evenly over its extent.
    """
    if process.reader.row_count(process.number) <= ROWS_PER_SLICE:
        return []
    files = [
        (extent.first_start_ns, extent.last_start_ns + 1, file.rows)
        for _, file, extent in process.reader.files(process.number, EVENT_TABLES)
        if from_ns <= extent.last_start_ns < LARGEST
        and extent.first_start_ns <= extent.last_start_ns
    ]
    if not files:
        return []
    firsts, lasts, rows = np.array(files, float).T
    times = np.unique(np.maximum(np.concatenate((firsts, lasts)), from_ns))
    widths = np.maximum(lasts - firsts, 1)
    rows_before = np.array(
        [(np.clip((time - firsts) / widths, 0, 1) * rows).sum() for time in times]
    )
    wanted = np.arange(rows_before[0] + ROWS_PER_SLICE, rows_before[-1], ROWS_PER_SLICE)
    edges = np.unique(np.interp(wanted, rows_before, times).astype(np.int64)).tolist()
    return [edge for edge in edges if from_ns < edge < until_ns]


def each_slice(
    process: ProcessModel, from_ns: int = -LARGEST, until_ns: int = LARGEST
) -> Iterator["TimeSlice"]:
    edges = [from_ns, *slice_edges(process, from_ns, until_ns), until_ns]
    return (TimeSlice(process, *span) for span in pairwise(edges))


class TimeSlice:
    """The events of one process from `start_ns` up to `end_ns`.

    Every event belongs to exactly one slice: GPU work to the slice in which it starts, and a call or
    range to the one in which it ends. Events that lack that time belong to the last slice, which ends at
    LARGEST. The `running_` arrays have instead everything that overlaps the slice, unclipped.
    """

    def __init__(
        self, process: ProcessModel, start_ns: int, end_ns: int, first_work_ns: int = LARGEST
    ) -> None:
        """`first_work_ns` is the start of the first GPU work in the earlier slices, if they have any."""
        self.process = process
        self.start_ns = start_ns
        self.end_ns = end_ns
        # The latest time that has been looked at. An event that is recorded later, and starts no
        # later than this, could change what was worked out from this slice.
        self.reach_ns = end_ns
        self._overlapping_work = process.work(start_ns, end_ns)
        self._overlapping_calls = process.calls(start_ns, end_ns)
        self.running_ranges = process.ranges(start_ns, end_ns)
        self.running_overheads = process.overheads(start_ns, end_ns)
        self.first_work_ns = int(self.running_work.starts[:1].min(initial=first_work_ns))

    @cached_property
    def work(self) -> Work:
        return self._overlapping_work[self._holds(self._overlapping_work.starts)]

    @cached_property
    def elapsed_ns(self) -> Numbers:
        """Returns the duration of each row of `work`, without its wait for earlier work on its stream."""
        overlapping = self._overlapping_work
        waits = head_starts(overlapping)[self._holds(overlapping.starts)]
        return np.asarray(self.work.durations() - waits)

    @cached_property
    def calls(self) -> Calls:
        return self._overlapping_calls[self._holds_ends(self._overlapping_calls)]

    @cached_property
    def ranges(self) -> Ranges:
        return self.running_ranges[self._holds_ends(self.running_ranges)]

    @cached_property
    def running_work(self) -> Work:
        return self._overlapping_work[self._overlapping_work.ends < LARGEST]

    @cached_property
    def running_calls(self) -> Calls:
        """Returns the calls that overlap the slice.

        A call that never returned lasts until its recording window closes, or its log ends.
        """
        calls = self._overlapping_calls[self._overlapping_calls.starts < LARGEST]
        if not (is_open := calls.ends == LARGEST).any():
            return calls
        windows, starts, ends = self.process.windows, calls.starts[is_open], calls.ends.copy()
        closings = np.append(windows.ends, LARGEST)[
            np.searchsorted(windows.starts, starts, "right") - 1
        ]
        ends[is_open] = np.maximum(starts, np.minimum(closings, self.process.state.end_ns or 0))
        return replace(calls, ends=ends)

    @cached_property
    def launches(self) -> Launches:
        """Returns the call behind each row of `work`."""
        launches = launches_of(self.process, self.work)
        if (known := launches.is_known).any():
            is_open = (launches.ends[known] == LARGEST).any()
            self.reach_ns = max(
                self.reach_ns, LARGEST if is_open else int(launches.starts[known].max())
            )
        return launches

    @cached_property
    def stacks(self) -> Numbers:
        """Returns the stack of each row of `work`: where it was captured, or else where it was launched."""
        return np.where(self.work.stacks == NONE, self.launches.stacks, self.work.stacks)

    @cached_property
    def operators(self) -> Numbers:
        """Returns the label code of the operator that launched each row of `work`, or NONE."""
        return operators_at(self.process, self.launches.starts, self.launches.threads)

    def only(self, on_gpu: Intervals, on_cpu: Intervals) -> "TimeSlice":
        """Returns the slice with only the work that starts, and the calls and ranges that end, in these times."""
        part, rows = copy(self), on_gpu.contains(self.work.starts)
        for name in ("work", "launches", "elapsed_ns", "stacks", "operators"):
            setattr(part, name, getattr(self, name)[rows])
        part.calls = self.calls[on_cpu.contains(self.calls.ends)]
        part.ranges = self.ranges[on_cpu.contains(self.ranges.ends)]
        return part

    @property
    def highest_unlaunched_correlation(self) -> int:
        """Returns the highest correlation id of the work whose launching call is missing so far."""
        return int(self.work.correlations[~self.launches.is_known].max(initial=NO_CORRELATION))

    def work_kinds(self, work: Work) -> Numbers:
        return np.asarray(self.process.reader.work_labels.column(work_kind, np.int8)[work.labels])

    def call_kinds(self, calls: Calls) -> Numbers:
        return np.asarray(self.process.reader.call_labels.column(call_kind, np.int8)[calls.labels])

    def nearest_stacks(self, launches: Launches, later: bool) -> Numbers:
        """Returns each launch's stack, or else that of the nearest earlier or later call that has one.

        A framework's own threads have no stacks, but the user's thread is seldom far away.
        """
        stacks = launches.stacks.copy()
        missing = np.flatnonzero((stacks == NONE) & launches.is_known)
        if not len(missing) or not self.process.profile.has("frames"):
            return stacks
        times = launches.starts[missing]
        low, high = int(times.min()), int(times.max())
        low, high = (low, high + _NEARBY_NS) if later else (low - _NEARBY_NS, high)
        calls = self.process.gather(
            Calls,
            ["calls"],
            lambda file: file.first_start_ns <= high and file.last_start_ns >= low,
            lambda each: (each.stacks != NONE) & (each.starts >= low) & (each.starts <= high),
        )
        rows = (
            np.searchsorted(calls.starts, times)
            if later
            else np.searchsorted(calls.starts, times, "right") - 1
        )
        found_ns = np.append(calls.starts, LARGEST)[rows]
        is_near = np.abs(found_ns - times) <= _NEARBY_NS
        stacks[missing[is_near]] = calls.stacks[rows[is_near]]
        if later:
            self.reach_ns = max(self.reach_ns, min(high, int(found_ns.max())))
        return stacks

    def _holds(self, times: Numbers) -> Numbers:
        return np.asarray(
            (times >= self.start_ns) & ((times < self.end_ns) | (self.end_ns == LARGEST))
        )

    def _holds_ends(self, spans: Spans) -> Numbers:
        return self._holds(np.maximum(spans.starts, spans.ends))
