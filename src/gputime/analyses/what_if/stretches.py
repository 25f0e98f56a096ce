"""Cuts a recording with windows into parts that are replayed apart, since nothing is known in between."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import TypeVar

from gputime.analyses.sweep.summary import ProcessSummary
from gputime.analyses.what_if.replay import Call, Work
from gputime.model.events import CallKind
from gputime.profile.columns import LARGEST

_Event = TypeVar("_Event", Call, Work)


class Stretches:
    def __init__(self, process: ProcessSummary) -> None:
        self._edges = [-LARGEST, *process.coverage.recorded.starts[1:].tolist(), LARGEST]
        self._closings = [
            Call(time, time, CallKind.OTHER, "", None, None, None)
            for time in sorted(process.model.windows.ends.tolist())
            if time < LARGEST
        ]

    def split(self, calls: list[Call], work: list[Work]) -> Iterator[tuple[list[Call], list[Work]]]:
        """Yields the calls and the GPU work of each recorded stretch. Both must be sorted by start.

        An empty call is added where the stretch's last window closes, so that the replay includes
        the CPU's time until then.
        """
        for span in pairwise(self._edges):
            yield _inside(calls, *span) + _inside(self._closings, *span)[-1:], _inside(work, *span)


def _inside(events: list[_Event], start: int, end: int) -> list[_Event]:
    first, last = (bisect_left(events, time, key=lambda each: each.start) for time in (start, end))
    return events[first:last]
