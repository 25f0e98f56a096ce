"""Replays one process with new durations for its GPU work, whose tags are its speed-ups.

Everything starts when the last of the things that it depends on allows, plus whatever delay those
do not explain in the recording. So with nothing changed, the replay is the recording.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from gputime.model.dependencies import Dependencies, Needs, allowed_after
from gputime.model.events import CallKind
from gputime.model.intervals import NEVER, Intervals
from gputime.model.launch_stream import Call, Launch, Work


class Savings(NamedTuple):
    total_ns: float
    in_steps_ns: float


class _Replayed(NamedTuple):
    end: int
    new_end: float


class _Began(NamedTuple):
    start: int
    new_start: float


def replay(
    launches: Iterable[Launch], launch_factor: float, keeps_order: bool, spans: Intervals = NEVER
) -> Savings:
    """Returns how much earlier the process would end, and how much of that is gained in these spans."""
    clocks = _Clocks(launch_factor, spans)
    Dependencies(clocks, keeps_order).follow(launches)
    return clocks.savings()


class _Clocks:
    def __init__(self, launch_factor: float, spans: Intervals) -> None:
        self._launch_factor = launch_factor
        self._edges = sorted([*spans.starts.tolist(), *spans.ends.tolist()])
        # By the number of edges before it: the first work's start, and how much earlier that is now.
        self._firsts: dict[int, tuple[int, float]] = {}
        # The host's clock: one moment of the recording, and when it happens in the replay.
        self._then, self._now = 0, 0.0
        self._last_end = self._last_new_end = -inf

    def savings(self) -> Savings:
        total_ns = max(self._then, self._last_end) - max(self._now, self._last_new_end)
        counts = sorted(self._firsts)
        shifts = [*(self._firsts[count][1] for count in counts), total_ns]
        at_edges = [shifts[bisect_left(counts, edge + 1)] for edge in range(len(self._edges))]
        return Savings(total_ns, sum(at_edges[1::2]) - sum(at_edges[0::2]))

    def call_begins(self, call: Call) -> _Began:
        self._now += call.start - self._then
        self._then = call.start
        return _Began(call.start, self._now)

    def call_returns(self, call: Call, mark: _Began, awaited: list[_Replayed] | None) -> None:
        if awaited is None:
            factor = self._launch_factor if call.kind <= CallKind.GRAPH else 1
            self._then, self._now = call.end, self._now + (call.end - call.start) / factor
            return
        # What the call took beyond its waiting, it takes again.
        own_ns = call.end - max([call.start, *(each.end for each in awaited)])
        ready = max([mark.new_start, *(each.new_end for each in awaited)])
        self._now = max(ready + own_ns, self._now if self._then > call.start else mark.new_start)
        self._then = max(self._then, call.end)

    def work_runs(self, work: Work, needs: Needs[_Replayed, _Began]) -> _Replayed:
        # The latest moment at which a dependency allowed the start: in the recording, and now.
        old, new = -inf, -inf
        if began := needs.mark:
            old = needs.launched_ns
            new = began.new_start + (old - began.start) / self._launch_factor
        for each in needs.work:
            allowed = allowed_after(each, work)
            old, new = max(old, allowed), max(new, each.new_end + allowed - each.end)
        if needs.follows_cpu:
            old, new = work.start, max(new, work.start + self._now - self._then)
        start = new + work.start - old
        end = start + (work.end - work.start) / work.tag
        self._last_end = max(self._last_end, work.end)
        self._last_new_end = max(self._last_new_end, end)
        count = bisect_right(self._edges, work.start)
        if count not in self._firsts or work.start < self._firsts[count][0]:
            self._firsts[count] = work.start, work.start - start
        return _Replayed(work.end, end)
