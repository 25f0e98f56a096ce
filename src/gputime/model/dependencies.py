"""Works out what each piece of GPU work, and each call that blocks, waited for.

The events pass through once, in the order of their launch, so memory does not grow with the run.
What-if and the critical path each follow them, and keep what they need in nodes of their own.
"""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from operator import attrgetter
from statistics import median
from typing import Generic, NamedTuple, Protocol, TypeVar

from gputime.model.events import CallKind
from gputime.model.launch_stream import Call, Launch, Work

_LAUNCH_LATENCY_NS = 2_000  # from the call's return to the work's start, on an idle GPU
_HANDOVER_NS = 1_000  # between two pieces of work that were both queued
_USUAL_LAUNCH_NS = 5_000
_AT_ONCE_NS = 20_000  # work that starts this soon after other work has ended was waiting for it
_DEEP_QUEUE = 256
_SAMPLED_LAUNCHES = _KEPT_NODES = 50_000
_END = attrgetter("end")


class Ended(Protocol):
    @property
    def end(self) -> int: ...


_Node = TypeVar("_Node", bound=Ended)  # a follower's record of a piece of work
_Mark = TypeVar("_Mark")  # and of the start of a call


class Needs(NamedTuple, Generic[_Node, _Mark]):
    """What had to happen before a piece of work could start."""

    work: list[_Node]
    mark: _Mark | None  # of its launch
    launched_ns: int  # when that launch allowed it to start
    follows_cpu: bool  # nothing explains its start, so it is taken to keep the CPU's pace


class Follower(Protocol[_Node, _Mark]):
    def call_begins(self, call: Call) -> _Mark: ...

    def work_runs(self, work: Work, needs: Needs[_Node, _Mark]) -> _Node: ...

    def call_returns(self, call: Call, mark: _Mark, awaited: list[_Node] | None) -> None:
        """`awaited` is None if the call does not block."""


def allowed_after(earlier: Ended, work: Work) -> int:
    """Returns when the earlier work let this one start, which under dependent launch is before its end."""
    return min(work.start, earlier.end + _HANDOVER_NS)


class Dependencies(Generic[_Node, _Mark]):
    def __init__(self, follower: Follower[_Node, _Mark], keeps_order: bool = False) -> None:
        """With `keeps_order`, each piece of work needs all the work that had ended before it started."""
        self._follower = follower
        self._keeps_order = keeps_order
        self._launch_ns: float = _USUAL_LAUNCH_NS
        self._nodes: list[_Node] = []  # the recent and the queued ones, by their end
        self._most_nodes = _KEPT_NODES
        self._streams: dict[int | None, object] = {}  # a call names no device
        # By stream: the work that whatever comes next needs.
        self._last_on: defaultdict[object, list[_Node]] = defaultdict(list)
        self._run_on: defaultdict[object, list[_Node]] = defaultdict(list)
        self._unawaited: dict[object, _Node] = {}  # since the last wait for the whole device
        self._events: dict[int, list[_Node]] = {}

    def follow(self, launches: Iterable[Launch]) -> None:
        rest = iter(launches)
        first = list(islice(rest, _SAMPLED_LAUNCHES))
        self._launch_ns = _usual_launch_ns(first)
        follower = self._follower
        waits: list[tuple[Call, _Mark, list[_Node]]] = []  # the last ends first
        for time, call, own_work in chain(first, rest):
            while waits and waits[-1][0].end <= time:
                follower.call_returns(*waits.pop())
            if len(self._nodes) > self._most_nodes:
                self._forget_before(time)
            if not call:
                for work in own_work:
                    self._run(work, None, None)
                continue
            mark = follower.call_begins(call)
            is_held_up = self._is_held_up(call)
            nodes = [self._run(work, call, mark) for work in own_work]
            awaited = self._awaited(call, own_work, nodes, is_held_up)
            if awaited is None:
                follower.call_returns(call, mark, None)
            else:
                waits.append((call, mark, awaited))
                waits.sort(key=lambda each: -each[0].end)
        for wait in reversed(waits):
            follower.call_returns(*wait)

    def _run(self, work: Work, call: Call | None, mark: _Mark | None) -> _Node:
        stream = work.device, work.stream
        if self._streams.get(work.stream) != stream:
            self._streams[work.stream] = stream
            self._last_on[stream] += self._last_on.pop(work.stream, [])
        earlier = self._last_on[stream]
        launched_ns = self._launched_ns(work, call) if call else -(2**62)
        explained_ns = max([launched_ns, *(allowed_after(each, work) for each in earlier)])
        is_late = work.start - explained_ns > _AT_ONCE_NS
        if is_late:
            others = self._ended_last_before(work.start)
            earlier = earlier + [each for each in others if work.start - each.end <= _AT_ONCE_NS]
        if self._keeps_order:
            earlier = earlier + [
                own[count - 1]
                for own in self._run_on.values()
                if (count := bisect_right(own, work.start, key=_END))
            ]
        node = self._follower.work_runs(
            work, Needs(earlier, mark, launched_ns, is_late and not call)
        )
        self._last_on[stream] = [node]
        self._unawaited[stream] = node
        if self._keeps_order:
            self._run_on[stream].append(node)
        if self._nodes and node.end < self._nodes[-1].end:
            insort(self._nodes, node, key=_END)
        else:
            self._nodes.append(node)
        return node

    def _launched_ns(self, work: Work, call: Call) -> int:
        ns = min(work.start, call.end + _LAUNCH_LATENCY_NS)
        if ns - call.start > 3 * self._launch_ns and self._queued_at(call.start):
            return call.start + round(self._launch_ns)  # the rest of this call was waiting
        return ns

    def _is_held_up(self, call: Call) -> bool:
        """A launch blocks while the GPU's queue is full."""
        return (
            call.kind <= CallKind.GRAPH
            and call.end - call.start > 3 * self._launch_ns
            and self._queued_at(call.start) >= _DEEP_QUEUE
        )

    def _awaited(
        self, call: Call, own_work: list[Work], nodes: list[_Node], is_held_up: bool
    ) -> list[_Node] | None:
        if call.kind == CallKind.ORDER:
            self._order(call)
        elif call.kind == CallKind.WAIT:
            return self._awaited_by_wait(call)
        elif call.kind == CallKind.COPY and own_work and own_work[-1].start < call.end:
            # From pageable memory, even an Async call lasts until nearly all of it is copied.
            copy = own_work[-1]
            is_blocking = "Async" not in call.name or copy.start + copy.end <= 2 * call.end
            return nodes[-1:] if is_blocking else None
        elif is_held_up or (
            call.kind == CallKind.ALLOCATE and "Free" in call.name and "Async" not in call.name
        ):
            return self._ended_last_before(call.end)
        return None

    def _order(self, call: Call) -> None:
        stream = self._streams.get(call.stream, call.stream)
        if call.event is None:
            return
        if "Record" in call.name:
            self._events[call.event] = list(self._last_on[stream])
        else:
            needed = (*self._last_on[stream], *self._events.get(call.event, []))
            self._last_on[stream] = list({id(each): each for each in needed}.values())

    def _awaited_by_wait(self, call: Call) -> list[_Node]:
        if call.event is not None and call.event in self._events:
            return self._events[call.event]
        if call.stream is not None:
            return list(self._last_on[self._streams.get(call.stream, call.stream)])
        awaited = self._ended_last_before(call.end)
        if "Stream" not in call.name and "Event" not in call.name:
            ended = [stream for stream, each in self._unawaited.items() if each.end <= call.end]
            awaited += map(self._unawaited.pop, ended)
        return awaited

    def _queued_at(self, time: int) -> int:
        return len(self._nodes) - bisect_right(self._nodes, time, key=_END)

    def _ended_last_before(self, time: int) -> list[_Node]:
        """Returns a list of at most one piece of work."""
        count = bisect_right(self._nodes, time, key=_END)
        return self._nodes[max(0, count - 1) : count]

    def _forget_before(self, time: int) -> None:
        for nodes in (self._nodes, *self._run_on.values()):
            del nodes[: max(0, bisect_right(nodes, time, key=_END) - 1)]
        self._most_nodes = 2 * len(self._nodes) + _KEPT_NODES


def _usual_launch_ns(launches: list[Launch]) -> float:
    """Returns the median time of the launch calls that met no long queue."""
    ends = sorted(work.end for _, _, own in launches for work in own)
    calls = (call for _, call, _ in launches if call and call.kind == CallKind.LAUNCH)
    times = [
        call.end - call.start
        for earlier, call in enumerate(calls)
        if earlier - bisect_right(ends, call.start) < _DEEP_QUEUE
    ]
    return median(times) if times else _USUAL_LAUNCH_NS
