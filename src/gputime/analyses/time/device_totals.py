"""The reducer for one GPU's time: how long it was busy with what, and why it was idle otherwise."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from gputime.analyses.time.gaps import Gaps, GapTotals
from gputime.model.arrays import distinct, no_numbers
from gputime.model.coverage import DeviceCoverage
from gputime.model.events import CallKind, WorkKind
from gputime.model.groups import Groups
from gputime.model.intervals import Intervals
from gputime.model.launches import Launches
from gputime.model.slices import TimeSlice
from gputime.profile.columns import LARGEST, Numbers

_BLOCKED_LAUNCH_NS = 100_000  # a launch this slow is waiting for room in the queue


class Times(Struct, frozen=True):
    """All in nanoseconds. Where several things run at once, the first of the first five gets the time."""

    kernels: int
    communication: int
    copies: int
    idle_in_cuda_calls: int
    idle_on_host: int
    host_waiting: int  # for the GPU, while that was busy
    hidden_communication: int  # behind other kernels
    compute_beside_copies: int
    compute_outside_trials: int
    idle_compiling: int
    idle_autotuning: int
    idle_allocating: int


class Neighbours(Launches, frozen=True):
    """A few pieces of work and their launches, kept for the gaps that cannot be classified yet."""

    work_starts: Numbers
    positions: Numbers  # in its slice, which keeps work that starts at the same time in order
    stacks_before: Numbers
    stacks_after: Numbers

    @classmethod
    def of(
        cls, time_slice: TimeSlice, work_starts: Numbers, launches: Launches, rows: Numbers
    ) -> Self:
        chosen = launches[rows]
        nearest = (time_slice.nearest_stacks(chosen, later) for later in (False, True))
        return cls(*(*astuple(chosen), work_starts[rows], rows, *nearest))

    @classmethod
    def at_the_edges(cls, time_slice: TimeSlice) -> dict[int, Self]:
        """Returns each device's first work in the slice, and its last two."""
        found = {}
        for device in distinct(time_slice.work.devices).tolist():
            starts, launches = _work_of(time_slice, device)
            found[device] = cls.of(time_slice, starts, launches, _edge_rows(len(starts)))
        return found


class DeviceTotals(Struct, frozen=True):
    times: Times
    allocating: Groups  # the idle `ns` in the calls that allocate and free, by `stack`
    gaps: GapTotals
    # The gaps that touch the slice's edges, or lack work on one side of them within it.
    loose_gaps: Gaps
    neighbours: Neighbours  # of those gaps, except for the work at the slice's edges

    @classmethod
    def of(cls, time_slice: TimeSlice, device: int, coverage: DeviceCoverage) -> Self:
        """Returns the device's busy and idle time in the slice.

        `coverage` must be clipped to the slice.
        """
        active = coverage.active
        work = time_slice.running_work[time_slice.running_work.devices == device]
        kinds = time_slice.work_kinds(work)
        busy = work.union()
        compute, communication, copies = (
            (busy if (kinds == kind).all() else work[kinds == kind].union()).within(active)
            for kind in WorkKind
        )
        kernels = Intervals.joined(compute, communication)
        idle = active.without(busy)

        calls = time_slice.running_calls
        kinds = time_slice.call_kinds(calls)
        waits, copy_calls, allocations, loads = (
            calls[kinds == kind]
            for kind in (CallKind.WAIT, CallKind.COPY, CallKind.ALLOCATE, CallKind.LOAD)
        )
        is_held_up = (kinds <= CallKind.GRAPH) & (calls.ends - calls.starts > _BLOCKED_LAUNCH_NS)
        blocked = Intervals.joined(
            *(each.union() for each in (waits, copy_calls, allocations, calls[is_held_up]))
        )
        in_calls = calls.union()

        # What happens while an autotuner runs is not the program's work, nor a fault of the program's.
        gaps, own_compute = idle.without(coverage.trials), compute.without(coverage.trials)
        in_calls_ns = in_calls.time_in_each(gaps)
        idle_in_calls_ns = int(in_calls_ns.sum()) if gaps is idle else in_calls.time_in(idle)
        idle_compiling_ns = coverage.compiling.time_in(idle)
        times = Times(
            kernels=compute.total,
            communication=kernels.total - compute.total,
            copies=active.total - idle.total - kernels.total,
            idle_in_cuda_calls=idle_in_calls_ns,
            idle_on_host=idle.total - idle_in_calls_ns,
            host_waiting=blocked.time_in(active) - blocked.time_in(idle),
            hidden_communication=communication.time_in(compute),
            compute_beside_copies=compute.time_in(copies),
            compute_outside_trials=own_compute.total,
            idle_compiling=idle_compiling_ns,
            idle_autotuning=idle.total - gaps.total - idle_compiling_ns,
            idle_allocating=allocations.union().time_in(gaps),  # threads may allocate at once
        )
        allocating_ns = gaps.time_in_each(Intervals(allocations.starts, allocations.ends))
        idling = allocations[allocating_ns > 0]
        allocating = Groups.of(
            {"stack": idling.stacks},
            {"ns": allocating_ns[allocating_ns > 0]},
            (idling.starts, idling.ends),
        )
        explained = Intervals.joined(coverage.pauses, allocations.union(), loads.union())
        starts, launches = _work_of(time_slice, device)
        is_loose = (gaps.starts == time_slice.start_ns) | (gaps.ends == time_slice.end_ns)
        is_loose |= (gaps.ends <= starts[0]) | (gaps.ends > starts[-1]) if len(starts) else True
        measured = Gaps.measure(
            gaps, is_loose, explained, in_calls_ns, own_compute, waits, copy_calls
        )
        return cls(
            times, allocating, *_classified(time_slice, starts, launches, measured, is_loose)
        )

    @classmethod
    def nothing(cls) -> Self:
        empty = no_numbers()
        return cls(
            Times(*[0] * len(Times.__struct_fields__)),
            Groups.of({"stack": empty}, {"ns": empty}, (empty, empty)),
            GapTotals.classify(Gaps.empty(), empty, Launches.empty(), lambda rows, _: rows),
            Gaps.empty(),
            Neighbours.empty(),
        )

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """The parts must be in order of time."""
        if len(parts) == 1:
            return parts[0]
        earlier = [0, *accumulate(each.times.compute_outside_trials for each in parts[:-1])]
        shifted = list(zip(parts, earlier, strict=True))
        loose = [
            replace(each.loose_gaps, compute_before_ns=each.loose_gaps.compute_before_ns + ns)
            for each, ns in shifted
        ]
        return cls(
            Times(*map(sum, zip(*(astuple(each.times) for each in parts), strict=True))),
            Groups.merged([each.allocating for each in parts]),
            GapTotals.merged(
                [replace(each.gaps, long=each.gaps.long.after(ns)) for each, ns in shifted]
            ),
            Gaps.joined(loose),
            Neighbours.joined([each.neighbours for each in parts]),
        )

    def finish(self, edges: Sequence[Neighbours]) -> Self:
        """Returns the totals with `loose_gaps` classified, which no slice could do by itself.

        `edges` has the device's first and last work in every slice.
        """
        if not len(self.loose_gaps):
            return self
        work = Neighbours.joined([*edges, self.neighbours])
        work = work[np.lexsort((work.positions, work.work_starts))]
        last = GapTotals.classify(
            self.loose_gaps.fused(),
            work.work_starts,
            work,
            lambda rows, later: (work.stacks_after if later else work.stacks_before)[rows],
        )
        return replace(
            self,
            gaps=GapTotals.merged([self.gaps, last]),
            loose_gaps=Gaps.empty(),
            neighbours=Neighbours.empty(),
        )


def _classified(
    time_slice: TimeSlice, starts: Numbers, launches: Launches, gaps: Gaps, is_loose: Numbers
) -> tuple[GapTotals, Gaps, Neighbours]:
    loose = gaps[is_loose].copied()
    totals = GapTotals.classify(
        gaps[~is_loose],
        starts,
        launches,
        lambda rows, later: time_slice.nearest_stacks(launches[rows], later),
    )
    following = np.searchsorted(starts, loose.ends)
    rows = np.setdiff1d(
        np.concatenate((following - 1, following)), [-1, *_edge_rows(len(starts)), len(starts)]
    )
    return totals, loose, Neighbours.of(time_slice, starts, launches, rows)


def _work_of(time_slice: TimeSlice, device: int) -> tuple[Numbers, Launches]:
    """Returns the starts and the launches of the device's timed work that starts in the slice."""
    work = time_slice.work
    is_own = (work.devices == device) & (work.ends < LARGEST)
    return work[is_own].starts, time_slice.launches[is_own]


def _edge_rows(count: int) -> Numbers:
    return np.arange(count) if count < 4 else np.array([0, count - 2, count - 1])
