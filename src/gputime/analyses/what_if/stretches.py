"""Cuts a recording with windows into parts that are replayed apart, since nothing is known in between."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import groupby

from gputime.analyses.sweep.summary import ProcessSummary
from gputime.model.events import CallKind
from gputime.model.launch_stream import Call, Launch
from gputime.profile.columns import LARGEST


def stretches(process: ProcessSummary, launches: Iterable[Launch]) -> Iterator[Iterable[Launch]]:
    """Yields the launches of each recorded stretch.

    An empty call is added where a window closes, so that the replay includes the CPU's time until then.
    """
    if not len(process.model.windows):
        return iter([launches])
    edges = process.coverage.recorded.starts[1:].tolist()
    closings: list[Launch] = [
        (time, Call(time, time, CallKind.OTHER, ""), [])
        for time in sorted(process.model.windows.ends.tolist())
        if time < LARGEST
    ]
    both = merge(launches, closings, key=lambda each: each[0])
    return (own for _, own in groupby(both, lambda each: bisect_right(edges, each[0])))
