"""Stretches of the timeline, at the detail that a screen can show.

Events shorter than a bin merge into one piece that keeps their count, their total time and the longest
of them. One pass stores coarse pieces; only a narrow window goes back to the profile.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from gputime.analyses.python_functions import UserFunctions, user_functions
from gputime.analyses.source_lines import Place, SourceMap
from gputime.analyses.timeline import NONE
from gputime.profile.profile import Profile
from gputime.symbols.libraries import COMMUNICATION_KERNEL
from gputime.symbols.spelling import bare_name
from gputime.viewer.curves import Curves
from gputime.viewer.events import TRACK, Events
from gputime.viewer.lanes import lane_id, lanes

Frame = dict[str, Any]

_COARSE_BINS, _FEWEST_BINS = 1 << 17, 1 << 11
_MOST_LINKED = 2000
_PIECE = f"{TRACK}, name, start_ns, end_ns, count, busy, longest"
_short_name = lru_cache(maxsize=1 << 14)(bare_name)


class Timeline:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._events = Events(profile)
        self._sources = SourceMap(profile)
        self._functions: dict[int, UserFunctions | None] = {}
        self._curves = Curves(profile)
        first, last = profile.row(self._events.first_and_last_start())
        bins = max(_FEWEST_BINS, _COARSE_BINS // max(1, len(profile.processes)))
        self._coarse_shift = (((last or 0) - (first or 0)) // bins).bit_length()
        merged = (_merged(each, self._coarse_shift) for each in self._events.queries())
        profile.rows(f"CREATE OR REPLACE TABLE coarse AS {' UNION ALL '.join(merged)}")
        self.from_ns, self.to_ns, self.events = profile.row(
            "SELECT coalesce(min(start_ns), 0), coalesce(max(end_ns), 1), coalesce(sum(count), 0) FROM coarse"
        )

    def outline(self) -> dict[str, Any]:
        return {
            "from": self.from_ns,
            "to": self.to_ns,
            "events": self.events,
            "lanes": lanes(self._profile, self._curves),
        }

    def overview(self, most_pieces: int = 60_000, most_bins: int = 2048) -> dict[str, Any]:
        outline = self.outline()
        rows = max(1, sum(lane["rows"] for lane in outline["lanes"]))
        bins = max(16, min(most_bins, most_pieces // rows))
        return {"outline": outline, "frame": self.frame(self.from_ns, self.to_ns, bins)}

    def frame(self, from_ns: int, to_ns: int, bins: int, processes: range | None = None) -> Frame:
        shift = ((to_ns - from_ns) // bins).bit_length()
        shown = f"start_ns <= {to_ns} AND end_ns >= {from_ns}"
        if processes:
            shown += f" AND process BETWEEN {processes[0]} AND {processes[-1]}"
        if shift >= self._coarse_shift:
            parts = [f"FROM coarse WHERE {shown}"]
        else:
            # Long events come from the coarse pieces, so that only files near the window are read.
            long = 1 << self._coarse_shift
            parts = self._events.queries(
                f"{shown} AND start_ns > {from_ns - long} AND longest < {long}"
            )
            parts.append(f"FROM coarse WHERE {shown} AND longest >= {long}")
        pieces = " UNION ALL ".join(_merged(each, shift) for each in parts)
        rows = self._profile.rows(f"FROM ({pieces}) ORDER BY {TRACK}, start_ns")
        return self._encoded(rows, ("count", "busy", "longest")) | {
            "resolution": 1 << shift,
            "curves": self._curves.between(from_ns, to_ns, shift),
        }

    def whole(self) -> Frame:
        """Every event, with its details."""
        return self._detailed("true") | {
            "curves": self._curves.between(self.from_ns, self.to_ns, 0)
        }

    def linked(self, process: int, start_ns: int, end_ns: int) -> Frame:
        """The events with these times, and the call or work that belongs to them."""
        same = f"start_ns = {start_ns} AND end_ns = {end_ns}"
        (correlation,) = self._profile.row(
            f"SELECT max(correlation) FROM {self._every(f'process = {process} AND {same}')}"
        )
        wanted = f"correlation = {correlation}" if correlation else same
        return self._detailed(
            f"process = {process} AND {wanted}", f"kind = 'call' DESC, {same} DESC"
        )

    def summary(self, from_ns: int, to_ns: int) -> list[tuple[Any, ...]]:
        """Kind, name, count, and time within the span."""
        inside = self._every(
            f"start_ns <= {to_ns} AND end_ns >= {from_ns} AND (kind <> 'call' OR row = 0)"
        )
        return self._profile.rows(
            f"""SELECT kind, name, count(*), sum(least(end_ns, {to_ns}) - greatest(start_ns, {from_ns}))
                FROM {inside} GROUP BY kind, name"""
        )

    def _every(self, condition: str = "true") -> str:
        return f"({' UNION ALL BY NAME '.join(self._events.queries(condition))})"

    def _detailed(self, condition: str, preference: str | None = None) -> Frame:
        limit = f"ORDER BY {preference} LIMIT {_MOST_LINKED}" if preference else ""
        rows = self._profile.stream(
            f"""SELECT {TRACK}, name, start_ns, end_ns, coalesce(correlation, 0), details, bytes, stack
                FROM (FROM {self._every(condition)} {limit}) ORDER BY {TRACK}, start_ns"""
        ).rows
        return self._encoded(rows, ("correlation",)) | {"resolution": 0, "curves": []}

    def _encoded(self, rows: Iterable[Any], extras: tuple[str, ...]) -> Frame:
        """Starts and correlations are steps from the one before, which compress far better."""
        labels: dict[tuple[Any, ...], int] = {}
        tracks = []
        for (process, kind, *place), group in groupby(rows, lambda row: row[:5]):
            names, starts, ends, *rest = list(zip(*group, strict=True))[5:]
            if kind == "call" and "correlation" in extras:
                rest[-1] = self._call_sites(process, place[0], starts, rest[-1])
            else:
                del rest[len(extras) + 2 :]
            described = zip(names, *rest[len(extras) :], strict=True)
            track = dict(zip(extras, rest, strict=False))
            if "correlation" in track:
                track["correlation"] = _steps(track["correlation"])
            tracks.append(
                track | {
                    "lane": lane_id(process, kind, *place[:2]), "process": process, "kind": kind,
                    "row": place[2], "start": _steps(starts),
                    "duration": [end - start for start, end in zip(starts, ends, strict=True)],
                    "label": [labels.setdefault((kind, *each), len(labels)) for each in described],
                }
            )  # fmt: skip
        return {"tracks": tracks, "labels": [self._label(*each) for each in labels]}

    def _call_sites(
        self, process: int, thread: int | None, starts: Sequence[int], stacks: Sequence[int | None]
    ) -> tuple[Place | None, ...]:
        if process not in self._functions:
            self._functions[process] = user_functions(self._profile.of_processes([process]))
        if not (functions := self._functions[process]):
            return tuple(self._sources.place(process, stack) for stack in stacks)
        found = functions.at(np.full(len(starts), thread or 0), np.array(starts)).tolist()
        return tuple(None if each == NONE else Place(*functions.functions[each]) for each in found)

    def _label(
        self,
        kind: str,
        name: str | None,
        details: str = "",
        size: int | None = None,
        place: Place | None = None,
    ) -> dict[str, Any]:
        name = name or ""
        label = {
            "short": _short_name(name) if kind == "kernel" else None,
            "communicates": kind == "kernel" and bool(re.match(COMMUNICATION_KERNEL, name)),
            "details": details,
            "bytes": size,
            "line": place and f"{place.file}:{place.line or '?'} {place.function or ''}".strip(),
        }
        return {"name": name} | {key: value for key, value in label.items() if value}


def _merged(pieces: str, shift: int) -> str:
    return f"""(
        SELECT {TRACK}, arg_max(name, longest) AS name, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
               sum(count)::BIGINT AS count, sum(busy)::BIGINT AS busy, max(longest) AS longest
        FROM (SELECT {_PIECE}, start_ns >> {shift} AS bin, if(longest >= {1 << shift}, end_ns, NULL) AS apart {pieces})
        GROUP BY {TRACK}, bin, apart)"""


def _steps(values: Iterable[int]) -> tuple[int, ...]:
    return tuple(after - before for before, after in pairwise((0, *values)))
