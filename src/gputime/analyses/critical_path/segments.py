"""Finds the critical path, by going back from the end of a span to whatever was waited for last."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from gputime.model.dependencies import Dependencies, Needs, allowed_after
from gputime.model.events import CallKind
from gputime.model.kernel_kinds import IS_COMMUNICATION_SQL
from gputime.model.launch_stream import Call, Work, calls_sql, has_callbacks, read_launches
from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile

_LONGEST_LATENCY_NS = 200_000  # a longer delay before work that could start has some other cause
_CALLS_OF_A_TURN = 4


class PathPart(IntEnum):
    KERNELS = 0
    COMMUNICATION = 1
    COPIES = 2
    LAUNCHING = 3
    CPU = 4
    UNEXPLAINED = 5


class Segment(NamedTuple):
    start_ns: int
    end_ns: int
    part: PathPart
    work: Work | None  # that runs in it, or that it leads up to


@dataclass(slots=True, eq=False)
class _Link:
    """The time from the end of the previous link until this one's."""

    end: int
    part: PathPart
    previous: "_Link | None"
    work: Work | None = None


def trace_path(
    process: Profile,
    spans: Sequence[tuple[int, int]],
    from_ns: int,
    take: Callable[[list[Segment]], None],
) -> None:
    """Passes the path of each of these sorted spans to `take`. It covers the span, in order of time.

    Events are read from `from_ns`, which must be before the launch of the first span's work.
    """
    selected = f"start_ns BETWEEN {from_ns} AND {spans[-1][1]}"
    work = f"""
        SELECT start_ns, end_ns, device, stream, correlation,
               CASE WHEN kind IN ('copy', 'memset') THEN {PathPart.COPIES}
                    WHEN {IS_COMMUNICATION_SQL} THEN {PathPart.COMMUNICATION} ELSE {PathPart.KERNELS} END AS tag
        FROM gpu_work WHERE {selected} AND end_ns NOT NULL AND name NOT LIKE 'migration%'"""
    chains = _Chains(spans, take)
    Dependencies(chains).follow(
        read_launches(process, calls_sql(selected, has_callbacks(process)), work)
    )
    chains.finish_spans(LARGEST)


class _Chains:
    """Links each event to the one thing that it waited for last."""

    def __init__(
        self, spans: Sequence[tuple[int, int]], take: Callable[[list[Segment]], None]
    ) -> None:
        self._spans, self._take = spans, take
        self._ends = [end for _, end in spans]
        self._finished = 0
        self._next_starts: dict[int, _Link] = {}  # by span: the first start of work after its end
        self._links: deque[_Link] = deque()
        self._last_work: _Link | None = None
        self._last_of_thread: dict[int | None, _Link] = {}
        self._thread: int | None = None  # of the latest call
        self._calls_in_a_row = 0

    def call_begins(self, call: Call) -> _Link:
        self.finish_spans(call.start)
        previous = self._last_of_thread.get(self._thread)
        if call.thread != self._thread:
            # A thread that was silent while another made many calls is taken to have waited for it,
            # as PyTorch's main thread waits for the backward pass.
            if self._calls_in_a_row < _CALLS_OF_A_TURN or (previous and previous.end > call.start):
                previous = self._last_of_thread.get(call.thread, previous)
            self._thread, self._calls_in_a_row = call.thread, 0
        self._calls_in_a_row += 1
        return self._link(call.start, PathPart.CPU, previous)

    def call_returns(self, call: Call, mark: _Link, awaited: list[_Link] | None) -> None:
        last = max(awaited or [mark], key=lambda each: each.end)
        if last.end > call.start:
            link = self._link(call.end, PathPart.CPU, last)
        else:
            part = PathPart.LAUNCHING if call.kind <= CallKind.COPY else PathPart.CPU
            link = self._link(call.end, part, mark, mark.work)
        self._last_of_thread[call.thread] = link

    def work_runs(self, work: Work, needs: Needs[_Link, _Link]) -> _Link:
        cause, allowed_ns = needs.mark, needs.launched_ns
        if cause:
            cause.work = cause.work or work
        for each in sorted(needs.work, key=lambda each: each.end)[-1:]:
            if (ns := allowed_after(each, work)) >= allowed_ns:
                cause, allowed_ns = each, ns
        is_prompt = work.start - allowed_ns <= _LONGEST_LATENCY_NS
        part = PathPart.LAUNCHING if is_prompt else PathPart.UNEXPLAINED
        start = self._link(work.start, part, cause, work)
        span = bisect_right(self._ends, work.start) - 1
        if span >= self._finished and work.start < self._next_starts.setdefault(span, start).end:
            self._next_starts[span] = start
        # Under dependent launch, a kernel starts early and then waits for the one before it.
        is_early = cause is not None and cause is not needs.mark and cause.end > work.start
        link = self._link(work.end, PathPart(int(work.tag)), cause if is_early else start, work)
        if not self._last_work or link.end > self._last_work.end:
            self._last_work = link
        return link

    def finish_spans(self, now_ns: int) -> None:
        """Hands over the spans whose path can no longer change, and lets their links go."""
        while self._finished < len(self._spans) and self._ends[self._finished] < now_ns:
            starts = (each for span, each in self._next_starts.items() if span >= self._finished)
            last = min(starts, key=lambda each: each.end, default=None)
            if now_ns < LARGEST and not (last and last.end < now_ns):
                return
            start_ns, end_ns = self._spans[self._finished]
            self._take(_walk_back(last or self._last_link(end_ns), start_ns, end_ns))
            self._next_starts.pop(self._finished, None)
            self._finished += 1
            while self._links and self._links[0].end < end_ns:
                self._links.popleft().previous = None

    def _last_link(self, end_ns: int) -> _Link:
        if self._last_work and self._last_work.end >= end_ns:
            return self._last_work
        ends = filter(None, (self._last_work, *self._last_of_thread.values()))
        return _Link(end_ns, PathPart.CPU, max(ends, key=lambda each: each.end, default=None))

    def _link(
        self, end_ns: int, part: PathPart, previous: _Link | None, work: Work | None = None
    ) -> _Link:
        self._links.append(link := _Link(end_ns, part, previous, work))
        return link


def _walk_back(last: _Link, start_ns: int, end_ns: int) -> list[Segment]:
    segments, work = [], None
    link: _Link | None = last
    while link and end_ns > start_ns:
        work = link.work or work
        begin_ns = max(start_ns, link.previous.end) if link.previous else start_ns
        if begin_ns < end_ns:
            segments.append(Segment(begin_ns, end_ns, link.part, work))
            end_ns = begin_ns
        link = link.previous
    return segments[::-1]
