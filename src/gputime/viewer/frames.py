"""Converts rows of events to what the page takes: columns for each track, and each label once.

Rows must be sorted by track and start. Their first columns are the track, name, start and end.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from gputime.frameworks.framework import Phase
from gputime.model.kernel_kinds import is_communication
from gputime.model.layers import path_text
from gputime.model.origins import Origin
from gputime.model.source_lines import Place
from gputime.symbols.spelling import bare_name
from gputime.viewer.derived import LAYER_KINDS
from gputime.viewer.describer import Describer
from gputime.viewer.lanes import ON_STREAMS, lane_id

Frame = dict[str, Any]

_short_name = lru_cache(maxsize=1 << 14)(bare_name)


class _TrackKey(NamedTuple):
    process: int
    kind: str
    owner: int | None
    stream: int | None
    row: int


def merged_frame(rows: Iterable[Any]) -> Frame:
    """Returns a frame in which one piece may stand for several short events."""
    labels: dict[tuple[Any, ...], int] = {}
    tracks = []
    for track, (names, starts, ends, counts, busy, longest) in _by_track(rows):
        numbers = [labels.setdefault((track.kind, name), len(labels)) for name in names]
        own = {"label": numbers, "count": counts, "busy": busy, "longest": longest}
        tracks.append(_encoded(track, starts, ends) | own)
    return {"tracks": tracks, "labels": [_label(*each) for each in labels]}


def detailed_frame(rows: Iterable[Any], describer: Describer) -> Frame:
    labels: dict[tuple[Any, ...], int] = {}
    tracks = []
    for track, (names, starts, ends, correlations, details, sizes, stacks) in _by_track(rows):
        described: list[Sequence[Any]] = [names, details, sizes]
        own: dict[str, Any] = {"correlation": _steps(correlations)}
        if track.kind == "call":
            described.append(describer.call_sites(track.process, track.owner, starts, stacks))
        elif track.kind in ON_STREAMS:
            described += [
                [None] * len(names),
                describer.origins(track.process, starts, correlations),
            ]
        elif track.kind in ("range", "async"):
            thread = track.owner if track.kind == "range" else None
            own["launched"] = describer.launched(track.process, thread, starts, ends)
        is_on_gpu = track.kind in (*ON_STREAMS, *LAYER_KINDS)
        if (is_on_gpu or track.kind == "call") and (
            steps := describer.steps(track.process, starts, is_on_gpu)
        ):
            own["step"] = _steps(steps)
        numbers = [
            labels.setdefault((track.kind, *each), len(labels))
            for each in zip(*described, strict=True)
        ]
        tracks.append(_encoded(track, starts, ends) | own | {"label": numbers})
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
    origin: Origin | None = None,
) -> dict[str, Any]:
    name, place = name or "", origin.line if origin else place
    label = {
        "short": _short_name(name)
        if kind == "kernel"
        else kind in LAYER_KINDS and name.rpartition(" > ")[2],
        "phase": origin and origin.phase != Phase.OTHER and origin.phase.value,
        "layer": origin and path_text(origin.layer),
        "operator": origin and origin.operator,
        "communicates": kind == "kernel" and is_communication(name),
        "details": details,
        "bytes": size,
        "line": place and f"{place.file}:{place.line or '?'} {place.function or ''}".strip(),
    }
    return {"name": name} | {key: value for key, value in label.items() if value}


def _steps(values: Iterable[int]) -> tuple[int, ...]:
    """Returns each value's difference from the one before, which compresses far better."""
    return tuple(after - before for before, after in pairwise((0, *values)))
