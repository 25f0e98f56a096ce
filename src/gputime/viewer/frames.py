"""Converts rows of events to what the page takes: columns for each track, and each label once.

Rows must be sorted by track and start. Their first columns are the track, name, start and end.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from gputime.model.enclosing import function_place, functions_at
from gputime.model.events import NONE
from gputime.model.kernel_kinds import is_communication
from gputime.model.run import ProcessModel, RunModel
from gputime.model.source_lines import Place
from gputime.profile.profile import Profile
from gputime.symbols.spelling import bare_name
from gputime.viewer.lanes import lane_id

Frame = dict[str, Any]

_short_name = lru_cache(maxsize=1 << 14)(bare_name)


class _TrackKey(NamedTuple):
    process: int
    kind: str
    owner: int | None
    stream: int | None
    row: int


class CallSites:
    """Finds the user's line or function for calls. Several threads may use it."""

    def __init__(self, profile: Profile) -> None:
        self._model = RunModel(profile)
        self._lock = Lock()

    def of(
        self, process: int, thread: int | None, starts: Sequence[int], stacks: Sequence[int | None]
    ) -> list[Place | None]:
        with self._lock:
            threads = np.full(len(starts), NONE if thread is None else thread)
            codes = functions_at(
                ProcessModel(self._model, process), np.array(starts), threads
            ).tolist()
            labels = self._model.reader.range_labels.labels
            functions = {code: function_place(labels[code]) for code in set(codes) - {NONE}}
            return [
                functions.get(code) or self._model.sources.place(process, stack)
                for code, stack in zip(codes, stacks, strict=True)
            ]


def merged_frame(rows: Iterable[Any]) -> Frame:
    """Returns a frame in which one piece may stand for several short events."""
    labels: dict[tuple[Any, ...], int] = {}
    tracks = []
    for track, (names, starts, ends, counts, busy, longest) in _by_track(rows):
        numbers = [labels.setdefault((track.kind, name), len(labels)) for name in names]
        own = {"label": numbers, "count": counts, "busy": busy, "longest": longest}
        tracks.append(_encoded(track, starts, ends) | own)
    return {"tracks": tracks, "labels": [_label(*each) for each in labels]}


def detailed_frame(rows: Iterable[Any], call_sites: CallSites) -> Frame:
    labels: dict[tuple[Any, ...], int] = {}
    tracks = []
    for track, (names, starts, ends, correlations, details, sizes, stacks) in _by_track(rows):
        described: list[Sequence[Any]] = [names, details, sizes]
        if track.kind == "call":
            described.append(call_sites.of(track.process, track.owner, starts, stacks))
        numbers = [
            labels.setdefault((track.kind, *each), len(labels))
            for each in zip(*described, strict=True)
        ]
        own = {"label": numbers, "correlation": _steps(correlations)}
        tracks.append(_encoded(track, starts, ends) | own)
    return {"tracks": tracks, "labels": [_label(*each) for each in labels]}


def _by_track(rows: Iterable[Any]) -> Iterator[tuple[_TrackKey, list[tuple[Any, ...]]]]:
    """Yields each track with the remaining columns of its rows."""
    width = len(_TrackKey._fields)
    for track, group in groupby(rows, lambda row: row[:width]):
        yield _TrackKey(*track), list(zip(*group, strict=True))[width:]


def _encoded(track: _TrackKey, starts: Sequence[int], ends: Sequence[int]) -> dict[str, Any]:
    return {
        "lane": lane_id(track.process, track.kind, track.owner, track.stream),
        "process": track.process,
        "kind": track.kind,
        "row": track.row,
        "start": _steps(starts),
        "duration": [end - start for start, end in zip(starts, ends, strict=True)],
    }


def _label(
    kind: str,
    name: str | None,
    details: str = "",
    size: int | None = None,
    place: Place | None = None,
) -> dict[str, Any]:
    name = name or ""
    label = {
        "short": _short_name(name) if kind == "kernel" else None,
        "communicates": kind == "kernel" and is_communication(name),
        "details": details,
        "bytes": size,
        "line": place and f"{place.file}:{place.line or '?'} {place.function or ''}".strip(),
    }
    return {"name": name} | {key: value for key, value in label.items() if value}


def _steps(values: Iterable[int]) -> tuple[int, ...]:
    """Returns each value's difference from the one before, which compresses far better."""
    return tuple(after - before for before, after in pairwise((0, *values)))
