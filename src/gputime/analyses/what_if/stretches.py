"""Cuts a recording with windows into parts that are replayed apart, since nothing is known in between."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import TypeVar

from gputime.analyses.timeline import CallKind
from gputime.analyses.what_if.replay import Call, Work
from gputime.analyses.windows import covered_by_windows
from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile

_Event = TypeVar("_Event", Call, Work)


class Stretches:
    def __init__(self, process: Profile) -> None:
        self._edges = [-LARGEST, LARGEST]
        if process.has("windows"):
            self._edges[1:1] = covered_by_windows(process).stretches.starts[1:].tolist()
        self._closings = [
            Call(time, time, CallKind.OTHER, "", None, None, None)
            for (time,) in process.rows(
                "SELECT end_ns FROM windows WHERE end_ns NOT NULL ORDER BY ALL"
            )
        ]

    def split(self, calls: list[Call], work: list[Work]) -> Iterator[tuple[list[Call], list[Work]]]:
        """Both sorted by start. A part's host runs on until its last window closes."""
        for span in pairwise(self._edges):
            yield _inside(calls, *span) + _inside(self._closings, *span)[-1:], _inside(work, *span)


def _inside(events: list[_Event], start: int, end: int) -> list[_Event]:
    first, last = (bisect_left(events, time, key=lambda each: each.start) for time in (start, end))
    return events[first:last]
