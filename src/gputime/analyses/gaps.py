"""Why the GPU was idle, gap by gap."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gputime.analyses.arrays import rows_with, sum_by
from gputime.analyses.intervals import Intervals
from gputime.analyses.long_gaps import LongGaps
from gputime.analyses.timeline import NONE, CallKind, Calls, Work
from gputime.profile.columns import Numbers

# A shorter gap is the cost of getting work to the GPU; in a longer one the host does something else.
_LONG_GAP_NS = 500_000
_LONG_GAP_AT_A_COPY_NS = 100_000  # several times what a small copy costs
_LAUNCH_LATENCY_NS = 3_000


@dataclass
class Tally:
    count: int = 0
    ns: int = 0
    ns_by_stack: Counter[int] = field(default_factory=Counter)

    def add(self, ns: Numbers, stacks: Numbers) -> None:
        self.count += len(ns)
        self.ns += int(ns.sum())
        self.ns_by_stack.update(sum_by(stacks, ns))


class GapTotals:
    def __init__(
        self, profiler: Intervals, loading: Intervals, compilations: Intervals, tuning: Intervals
    ) -> None:
        self.launching = Tally()
        self.synchronising = Tally()
        self.copying = Tally()
        self.allocating = Tally()
        self.long = LongGaps()
        self.compute_ns = self.allocating_ns = self.compiling_ns = self.tuning_ns = 0
        self._profiler = profiler
        self._loading = loading
        self.compilations = compilations
        self.trials = Intervals.joined(
            compilations, tuning
        )  # what runs in these is not the program's work

    def add(self, gaps: Intervals, work: Work, calls: Calls, compute: Intervals) -> None:
        if len(self.trials):
            compiling_ns = self.compilations.time_in(gaps)
            self.compiling_ns += compiling_ns
            self.tuning_ns += self.trials.time_in(gaps) - compiling_ns
            gaps, compute = gaps.without(self.trials), compute.without(self.trials)
        if len(gaps):
            self._classify(gaps, work, calls, compute)
        self.compute_ns += compute.total

    def _classify(self, gaps: Intervals, work: Work, calls: Calls, compute: Intervals) -> None:
        allocations = calls[calls.kinds == CallKind.ALLOCATE]
        allocating_ns = gaps.time_in_each(Intervals(allocations.starts, allocations.ends))
        self.allocating.add(allocating_ns, allocations.stacks)
        self.allocating_ns += allocations.union.time_in(gaps)  # threads may allocate at once
        loads = calls[calls.kinds == CallKind.LOAD]
        explained = Intervals.joined(self._profiler, self._loading, allocations.union, loads.union)
        ns = gaps.ends - gaps.starts - _time_in_gaps(explained, gaps)

        is_short = ns < _LONG_GAP_NS
        host_ns = ns.copy()
        wide = np.flatnonzero(ns >= _LONG_GAP_AT_A_COPY_NS)
        spans = Intervals(gaps.starts[wide], gaps.ends[wide])
        host_ns[wide] = np.minimum(
            ns[wide], spans.ends - spans.starts - calls.union.time_in_each(spans)
        )
        is_long = host_ns >= _LONG_GAP_NS
        if not len(calls) or not len(work):
            unknown = np.full(len(gaps), NONE)
            self.long.keep(self._as_rows(gaps, host_ns, is_long, (unknown, unknown), compute))
            return
        following = np.minimum(np.searchsorted(work.starts, gaps.ends), len(work) - 1)
        launch = rows_with(calls.correlations, work.correlations[following])
        is_late = (launch != NONE) & (calls.ends[launch] + _LAUNCH_LATENCY_NS >= gaps.starts)

        unexplained = is_short & is_late
        gap, waits = _returns(gaps, calls, CallKind.WAIT, unexplained)
        self.synchronising.add(ns[gap], calls.stacks[waits])
        unexplained[gap] = False

        kinds = calls.kinds[launch]
        copiers = np.where(unexplained & (kinds == CallKind.COPY), launch, NONE)
        gap, copies = _returns(gaps, calls, CallKind.COPY, unexplained)
        copiers[gap] = copies
        at_a_copy = copiers != NONE
        is_hosts = at_a_copy & (host_ns >= _LONG_GAP_AT_A_COPY_NS)
        chosen = at_a_copy & ~is_hosts
        self.copying.add(ns[chosen], calls.stacks[copiers[chosen]])
        chosen = unexplained & ~at_a_copy & (kinds == CallKind.LAUNCH)
        self.launching.add(ns[chosen], calls.stacks[launch[chosen]])

        if is_long.any() or is_hosts.any():
            before = rows_with(calls.correlations, work.correlations[np.maximum(following - 1, 0)])
            stacks = _stacks_around(calls, before, launch)
            was_queued = (launch != NONE) & ~is_late
            self.long.keep(self._as_rows(gaps, host_ns, is_long & ~was_queued, stacks, compute))
            self.long.add_up(self._as_rows(gaps, host_ns, is_hosts, stacks, compute))

    def _as_rows(
        self,
        gaps: Intervals,
        ns: Numbers,
        chosen: Numbers,
        stacks: Sequence[Numbers],
        compute: Intervals,
    ) -> Numbers:
        before, after = stacks
        starts = gaps.starts[chosen]
        since_ever = Intervals(
            np.full_like(starts, compute.starts[0] if len(compute) else 0), starts
        )
        done_ns = self.compute_ns + np.maximum(compute.time_in_each(since_ever), 0)
        columns = (ns[chosen], starts, gaps.ends[chosen], before[chosen], after[chosen], done_ns)
        return np.column_stack(columns)


def _stacks_around(calls: Calls, before: Numbers, after: Numbers) -> tuple[Numbers, Numbers]:
    """A framework's own threads have no stacks, so the nearest call further out stands in."""
    known = np.flatnonzero(calls.stacks != NONE)
    stacks = np.append(calls.stacks[known], NONE)  # which is also at -1
    earlier = stacks[np.searchsorted(known, before, side="right") - 1]
    return earlier, np.where(after == NONE, NONE, stacks[np.searchsorted(known, after)])


def _returns(
    gaps: Intervals, calls: Calls, kind: CallKind, among: Numbers
) -> tuple[Numbers, Numbers]:
    """Those of these gaps in which a call of this kind returned, and the first such call in each."""
    rows = np.flatnonzero(calls.kinds == kind)
    ends = calls.ends[rows]
    gap = np.minimum(np.searchsorted(gaps.ends, ends), len(gaps) - 1)
    is_inside = among[gap] & (gaps.starts[gap] <= ends) & (ends <= gaps.ends[gap])
    gap, first = np.unique(gap[is_inside], return_index=True)
    return gap, rows[is_inside][first]


def _time_in_gaps(spans: Intervals, gaps: Intervals) -> Numbers:
    """The same as `spans.time_in_each(gaps)`, and quick when there are far more gaps than spans."""
    if len(spans) * 8 > len(gaps):
        return spans.time_in_each(gaps)
    touched = np.zeros(len(gaps) + 1, np.int32)
    np.add.at(touched, np.searchsorted(gaps.ends, spans.starts), 1)
    np.add.at(touched, np.searchsorted(gaps.starts, spans.ends), -1)
    rows = np.flatnonzero(np.cumsum(touched[:-1]))
    ns = np.zeros(len(gaps), np.int64)
    ns[rows] = spans.time_in_each(Intervals(gaps.starts[rows], gaps.ends[rows]))
    return ns
