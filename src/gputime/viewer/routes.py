"""What the served page can ask for. Every parameter is an integer."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

from gputime.profile.profile import Profile
from gputime.viewer.content import content
from gputime.viewer.flames import flames
from gputime.viewer.frames import Frame
from gputime.viewer.memory import memory_blocks
from gputime.viewer.path import path_between
from gputime.viewer.side_by_side import ranks_in_step
from gputime.viewer.steps import summary_of
from gputime.viewer.timeline import Timeline

_MOST_BINS = 16_384

Route = tuple[str, Callable[..., Future[Any]]]  # the names of its parameters, and what answers it


class Routes:
    def __init__(self, profile: Profile) -> None:
        # A thread's first query is slow, so each kind of work keeps one.
        self._zooms, self._slow_work = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        summary = self._slow_work.submit(summary_of, profile)
        report = self._slow_work.submit(content, profile)
        self._timeline = self._zooms.submit(Timeline, profile, summary.result)
        quick, slow = self._zooms, self._slow_work
        self.by_path: dict[str, Route] = {
            "/overview": ("", self._on(quick, Timeline.overview)),
            "/frame": ("from to bins first last", self._on(quick, _frame)),
            "/linked": ("process start end", self._on(quick, Timeline.linked)),
            "/neighbour": ("lane row time direction", self._on(quick, Timeline.neighbour)),
            "/summary": ("from to", self._on(slow, Timeline.sums)),
            "/path": ("from to", self._on(slow, _path)),
            "/memory": ("lane time", self._on(slow, _memory)),
            "/ranks": ("step", self._on(slow, _ranks)),
            "/content": ("", lambda: report),
            "/flames": ("", cache(lambda: slow.submit(flames, profile))),
        }

    def close(self) -> None:
        for pool in (self._zooms, self._slow_work):
            pool.shutdown(cancel_futures=True)

    def _on(
        self, pool: ThreadPoolExecutor, answer: Callable[..., Any]
    ) -> Callable[..., Future[Any]]:
        return lambda *numbers: pool.submit(lambda: answer(self._timeline.result(), *numbers))


def _frame(timeline: Timeline, from_ns: int, to_ns: int, bins: int, first: int, last: int) -> Frame:
    return timeline.frame(
        from_ns, max(from_ns, to_ns), max(1, min(bins, _MOST_BINS)), range(first, last + 1)
    )


def _path(timeline: Timeline, from_ns: int, to_ns: int) -> object:
    return path_between(timeline.summary, from_ns, to_ns, (from_ns + to_ns) // 2)


def _memory(timeline: Timeline, lane: int, time_ns: int) -> object:
    if not 0 <= lane < len(timeline.lanes) or (own := timeline.lanes[lane])["kind"] != "memory":
        return None
    return memory_blocks(timeline.summary.processes[own["process"]].model, own["owner"], time_ns)


def _ranks(timeline: Timeline, step: int) -> object:
    return ranks_in_step(timeline.summary, None if step < 0 else step)
