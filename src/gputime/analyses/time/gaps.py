"""Why the GPU was idle, gap by gap.

A gap is first measured, and then classified by the work that ends it. A gap that a slice's edge cuts is
measured in pieces, which are joined before it is classified.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Self

import numpy as np
from msgspec import Struct

from gputime.analyses.time.long_gaps import GapRows, LongGaps
from gputime.model.arrays import sums_in_groups
from gputime.model.events import NONE, CallKind, Calls, Spans
from gputime.model.groups import Groups
from gputime.model.intervals import Intervals
from gputime.model.launches import Launches
from gputime.profile.columns import LARGEST, Numbers

# A shorter gap is the cost of getting work to the GPU; in a longer one the CPU does something else.
_LONG_GAP_NS = 500_000
_LONG_GAP_AT_A_COPY_NS = 100_000  # several times what a small copy costs
_LAUNCH_LATENCY_NS = 3_000

# Gives the stacks nearest to the launches of some rows of work: at or before them, or at or after them.
NearestStacks = Callable[[Numbers, bool], Numbers]


class GapCause(IntEnum):
    """What a short gap is blamed on."""

    LAUNCHING = 0
    SYNCHRONISING = 1
    COPYING = 2


class Gaps(Spans, frozen=True):
    """Idle spans of one GPU in order, with what the CPU did in each."""

    unexplained_ns: Numbers  # without the profiler's pauses, loading and allocating
    in_calls_ns: Numbers
    compute_before_ns: Numbers  # 0 for a gap that cannot count as long
    # Of the waits, and of the copy calls, that returned in the gap: the first to have started, or LARGEST.
    wait_starts: Numbers
    wait_stacks: Numbers
    copy_starts: Numbers
    copy_stacks: Numbers

    @classmethod
    def measure(
        cls,
        gaps: Intervals,
        is_loose: Numbers,
        explained: Intervals,
        in_calls_ns: Numbers,
        compute: Intervals,
        waits: Calls,
        copies: Calls,
    ) -> Self:
        """`is_loose` marks the gaps that may go on in another slice."""
        lengths, compute_before_ns = gaps.ends - gaps.starts, np.zeros(len(gaps), np.int64)
        rows = np.flatnonzero(is_loose | (lengths >= _LONG_GAP_AT_A_COPY_NS))
        compute_before_ns[rows] = compute.time_before(gaps.starts[rows])
        return cls(
            gaps.starts,
            gaps.ends,
            lengths - explained.time_in_each(gaps),
            in_calls_ns,
            compute_before_ns,
            *_first_to_return(gaps, waits),
            *_first_to_return(gaps, copies),
        )

    def fused(self) -> Self:
        """Joins the pieces that touch."""
        if not len(self):
            return self
        is_first = np.concatenate(([True], self.starts[1:] != self.ends[:-1]))
        groups, count = np.cumsum(is_first) - 1, int(is_first.sum())

        def earliest(starts: Numbers, stacks: Numbers) -> tuple[Numbers, Numbers]:
            rows = np.lexsort((starts, groups))[is_first]
            return starts[rows], stacks[rows]

        return type(self)(
            self.starts[is_first],
            self.ends[np.roll(is_first, -1)],
            sums_in_groups(groups, count, self.unexplained_ns),
            sums_in_groups(groups, count, self.in_calls_ns),
            self.compute_before_ns[is_first],
            *earliest(self.wait_starts, self.wait_stacks),
            *earliest(self.copy_starts, self.copy_stacks),
        )


class GapTotals(Struct, frozen=True):
    short: Groups  # the `count` and the `ns` of the gaps, by `cause` and by the `stack` of the call to blame
    long: LongGaps

    @classmethod
    def classify(
        cls, gaps: Gaps, work_starts: Numbers, launches: Launches, nearest_stacks: NearestStacks
    ) -> Self:
        """Blames each short gap on launching, copying or synchronising, and collects the long gaps.

        `work_starts` and `launches` describe the GPU's work in order of time. They must include at
        least the work just before and after each gap.
        """
        ns = gaps.unexplained_ns
        host_ns = np.minimum(ns, gaps.ends - gaps.starts - gaps.in_calls_ns)
        following = np.minimum(np.searchsorted(work_starts, gaps.ends), len(work_starts) - 1)
        known = launches if len(launches) else _NO_LAUNCH
        is_known, kinds = known.is_known[following], known.kinds[following]
        is_late = is_known & (known.ends[following] + _LAUNCH_LATENCY_NS >= gaps.starts)

        is_short = (ns < _LONG_GAP_NS) & is_late
        after_a_wait, after_a_copy = gaps.wait_starts < LARGEST, gaps.copy_starts < LARGEST
        at_a_copy = is_short & ~after_a_wait & (after_a_copy | (kinds == CallKind.COPY))
        is_host_work = at_a_copy & (host_ns >= _LONG_GAP_AT_A_COPY_NS)
        is_blamed = (
            is_short & (after_a_wait | at_a_copy | (kinds == CallKind.LAUNCH)) & ~is_host_work
        )
        causes = np.where(at_a_copy, np.int8(GapCause.COPYING), np.int8(GapCause.LAUNCHING))
        causes[after_a_wait] = GapCause.SYNCHRONISING
        stacks = known.stacks[following].astype(np.int64, copy=False)
        stacks[after_a_copy] = gaps.copy_stacks[after_a_copy]
        stacks[after_a_wait] = gaps.wait_stacks[after_a_wait]
        rows = np.flatnonzero(is_blamed)
        short = Groups.of(
            {"cause": causes[rows], "stack": stacks[rows]},
            {"count": None, "ns": ns[rows]},
            (gaps.starts[rows], gaps.ends[rows]),
        )

        def long(chosen: Numbers) -> GapRows:
            rows = np.flatnonzero(chosen)
            before = after = np.full(len(rows), NONE)
            if len(launches) and len(rows):
                before = nearest_stacks(np.maximum(following[rows] - 1, 0), False)
                after = nearest_stacks(following[rows], True)
            own = gaps[rows]
            return GapRows(
                host_ns[rows],
                own.starts,
                own.ends,
                before,
                after,
                own.compute_before_ns,
                np.ones_like(rows),
                host_ns[rows],
            )

        was_queued = is_known & ~is_late
        return cls(
            short, LongGaps.of(long((host_ns >= _LONG_GAP_NS) & ~was_queued), long(is_host_work))
        )

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Groups.merged([each.short for each in parts]),
            LongGaps.merged([each.long for each in parts]),
        )

    def blamed_on(self, cause: GapCause) -> Groups:
        return self.short.where(self.short["cause"] == cause)


_NO_LAUNCH = Launches(
    *(np.array([each]) for each in (LARGEST, LARGEST, CallKind.OTHER, NONE, NONE, False))
)


def _first_to_return(gaps: Intervals, calls: Calls) -> tuple[Numbers, Numbers]:
    """Returns, for each gap, the start and the stack of the earliest of these calls that returned in it."""
    starts, stacks = np.full(len(gaps), LARGEST), np.full(len(gaps), NONE)
    if len(gaps) and len(calls):
        gap = np.minimum(np.searchsorted(gaps.ends, calls.ends), len(gaps) - 1)
        rows = np.flatnonzero((gaps.starts[gap] <= calls.ends) & (calls.ends <= gaps.ends[gap]))[
            ::-1
        ]
        starts[gap[rows]], stacks[gap[rows]] = calls.starts[rows], calls.stacks[rows]
    return starts, stacks
