"""Replays one process with new durations for its GPU work.

Everything starts when the last of the things that it depends on allows, plus whatever delay those
do not explain in the recording. So with nothing changed, the replay is the recording.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from gputime.model.events import CallKind
from gputime.model.intervals import Intervals

_LAUNCH_LATENCY_NS = 2_000  # from the call's return to the work's start, on an idle GPU
_HANDOVER_NS = 1_000  # between two pieces of work that were both queued
_RETURN_NS = 5_000  # from the end of the work to the return of the call that waited for it
_AT_ONCE_NS = 20_000  # work that starts this soon after other work has ended was waiting for it
_DEEP_QUEUE = 256


class Call(NamedTuple):
    start: int
    end: int
    kind: int
    name: str
    correlation: int | None
    stream: int | None
    event: int | None


class Work(NamedTuple):
    start: int
    end: int
    stream: tuple[int | None, int | None]  # device and stream
    correlation: int | None
    factor: float


class Savings(NamedTuple):
    total_ns: float
    in_steps_ns: float


@dataclass
class _Wait:
    call: Call
    new_start: float
    needs: list[int]  # work, by its place


class Replay:
    def __init__(
        self, calls: list[Call], work: list[Work], launch_factor: float, keep_order: bool
    ) -> None:
        """Prepares a replay of the calls and the GPU work, both sorted by start.

        With `keep_order`, each piece of work waits for all the work that had ended before it
        started in the recording.
        """
        self._calls, self._work = calls, work
        self._launch_factor = launch_factor
        self._keep_order = keep_order
        self._by_end = sorted(range(len(work)), key=lambda place: work[place].end)
        self._ends = [work[place].end for place in self._by_end]
        launches = [
            call.end - call.start
            for earlier, call in enumerate(each for each in calls if each.kind == CallKind.LAUNCH)
            if earlier - bisect_right(self._ends, call.start) < _DEEP_QUEUE
        ]
        self._launch_ns = median(launches) if launches else _RETURN_NS

        self._new_ends: dict[int, float] = {}
        # By stream: the work that whatever comes next needs.
        self._last_on: dict[object, list[int]] = defaultdict(list)
        self._replayed_on: dict[object, list[int]] = defaultdict(list)
        self._events: dict[int | None, list[int]] = {}
        self._streams = {each.stream[1]: each.stream for each in work}
        self._latest: int | None = None  # the work that now ends last
        # The host's clock: one moment of the recording, and when it happens in the replay.
        self._then, self._now = 0, 0.0

    def savings(self, spans: Intervals) -> Savings:
        """Returns how much earlier the process would end, and how much of that is gained in these spans."""
        total_ns, starts = self._replay(), [each.start for each in self._work]

        def saved_before(time: int) -> float:
            if (place := bisect_left(starts, time)) == len(starts):
                return total_ns
            work = self._work[place]
            return work.start - self._new_ends[place] + (work.end - work.start) / work.factor

        edges = zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)
        return Savings(
            total_ns, sum(saved_before(end) - saved_before(start) for start, end in edges)
        )

    def _replay(self) -> float:
        launched = defaultdict(list)
        known = {call.correlation for call in self._calls} - {None}
        moments: list[tuple[int, int, Call | _Wait | int]] = [
            (call.start, 1, call) for call in self._calls
        ]
        for place, work in enumerate(self._work):
            if work.correlation in known:
                launched[work.correlation].append(place)
            else:
                moments.append((work.start, 0, place))
        moments.sort(key=lambda moment: moment[:2])

        waits: list[_Wait] = []
        for time, _, what in moments:
            while waits and waits[-1].call.end <= time:
                self._finish(waits.pop())
            if isinstance(what, Call):
                if wait := self._begin(what, launched.pop(what.correlation, [])):
                    waits.append(wait)
                    waits.sort(key=lambda each: -each.call.end)
            elif isinstance(what, int):
                self._run(what, None, 0)
        for wait in reversed(waits):
            self._finish(wait)

        old_end = max([self._then, *self._ends[-1:]])
        return old_end - max([self._now, *self._new_ends.values()])

    def _begin(self, call: Call, own_work: list[int]) -> _Wait | None:
        new_start = self._now + (call.start - self._then)
        self._then, self._now = call.start, new_start
        is_launch = call.kind <= CallKind.GRAPH
        queued = len(self._new_ends) - bisect_right(self._ends, call.start)
        is_held_up = (
            is_launch and queued >= _DEEP_QUEUE and call.end - call.start > 3 * self._launch_ns
        )
        for place in own_work:
            self._run(place, call, new_start)

        needs = None
        if call.kind == CallKind.ORDER:
            self._order(call)
        elif call.kind == CallKind.WAIT:
            needs = self._awaited(call)
        elif call.kind == CallKind.COPY and own_work and self._work[own_work[-1]].start < call.end:
            # From pageable memory, even an Async call lasts until nearly all of it is copied.
            copy = self._work[own_work[-1]]
            is_blocking = "Async" not in call.name or copy.start + copy.end <= 2 * call.end
            needs = own_work[-1:] if is_blocking else None
        elif is_held_up or (
            call.kind == CallKind.ALLOCATE and "Free" in call.name and "Async" not in call.name
        ):
            needs = self._ended_last_before(call.end)
        if needs is not None:
            return _Wait(call, new_start, needs)
        self._then = call.end
        self._now += (call.end - call.start) / (self._launch_factor if is_launch else 1)
        return None

    def _finish(self, wait: _Wait) -> None:
        call = wait.call
        ends = [(self._work[place].end, self._new_ends[place]) for place in wait.needs]
        last_end = max([call.start, *(old for old, _ in ends)])
        # What the call took beyond its waiting, it takes again.
        own_ns = call.end - last_end
        ready = max([wait.new_start, *(new for _, new in ends)])
        self._now = max(ready + own_ns, self._now if self._then > call.start else wait.new_start)
        self._then = max(self._then, call.end)

    def _run(self, place: int, call: Call | None, new_call_start: float) -> None:
        work = self._work[place]
        # For each dependency: when it allowed a start in the recording, and when it does now.
        allowed = [self._after(each, work) for each in self._last_on[work.stream]]
        if call:
            delay = min(work.start - call.start, call.end - call.start + _LAUNCH_LATENCY_NS)
            if (
                delay > 3 * self._launch_ns
                and len(self._new_ends) - bisect_right(self._ends, call.start) > 0
            ):
                delay = round(self._launch_ns)  # the rest of this call was waiting
            allowed.append((call.start + delay, new_call_start + delay / self._launch_factor))
        unexplained = work.start - max((old for old, _ in allowed), default=-(2**62))
        for other in self._ended_last_before(work.start):
            if work.start - self._work[other].end <= _AT_ONCE_NS < unexplained:
                allowed.append(self._after(other, work))
        for earlier in self._replayed_on.values() if self._keep_order else ():
            if count := bisect_right(earlier, work.start, key=lambda each: self._work[each].end):
                allowed.append(self._after(earlier[count - 1], work))
        if not allowed or (not call and unexplained > _AT_ONCE_NS):
            allowed.append((work.start, work.start + self._now - self._then))

        start = max(new for _, new in allowed) + work.start - max(old for old, _ in allowed)
        self._new_ends[place] = start + (work.end - work.start) / work.factor
        self._last_on[work.stream] = [place]
        self._replayed_on[work.stream].append(place)
        if self._latest is None or self._new_ends[place] > self._new_ends[self._latest]:
            self._latest = place

    def _after(self, earlier: int, work: Work) -> tuple[float, float]:
        end = self._work[earlier].end
        pause = min(work.start - end, _HANDOVER_NS)
        return end + pause, self._new_ends[earlier] + pause

    def _order(self, call: Call) -> None:
        stream = self._streams.get(call.stream, call.stream)
        if call.event is None:
            return
        if "Record" in call.name:
            self._events[call.event] = list(self._last_on[stream])
        else:
            self._last_on[stream] = list(
                {*self._last_on[stream], *self._events.get(call.event, [])}
            )

    def _awaited(self, call: Call) -> list[int]:
        if call.event is not None and call.event in self._events:
            return self._events[call.event]
        if call.stream is not None:
            return list(self._last_on[self._streams.get(call.stream, call.stream)])
        needs = self._ended_last_before(call.end)
        is_for_all = "Stream" not in call.name and "Event" not in call.name
        if is_for_all and self._latest is not None and self._work[self._latest].end <= call.end:
            needs.append(self._latest)
        return needs

    def _ended_last_before(self, time: int) -> list[int]:
        """Returns a list of at most one piece of work: the last replayed one to end before that time."""
        count = bisect_right(self._ends, time)
        earlier = (self._by_end[place] for place in range(count - 1, max(count - 9, -1), -1))
        return [place for place in earlier if place in self._new_ends][:1]
