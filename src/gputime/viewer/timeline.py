"""Stretches of the timeline, at the detail that a screen can show.

Events shorter than a bin merge into one piece that keeps their count, their total time and the longest
of them. One pass stores coarse pieces; only a narrow window goes back to the profile.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from gputime.analyses.sweep.summary import Summary
from gputime.profile.profile import Profile
from gputime.viewer.curves import Curves
from gputime.viewer.derived import DerivedSpans
from gputime.viewer.describer import Describer
from gputime.viewer.events import TRACK, Events
from gputime.viewer.frames import Frame, detailed_frame, merged_frame
from gputime.viewer.lanes import is_in_lane_sql, lanes, process_names
from gputime.viewer.path import path_process
from gputime.viewer.steps import scope_of, step_span, summary_of, typical_step

_COARSE_BINS, _FEWEST_BINS = 1 << 17, 1 << 11
_MOST_LINKED, _MOST_UNMERGED, _FEW_PROCESSES = 2000, 100_000, 8
_REACHES_NS = (10**6, 10**9, 2**61)  # a narrow search reads few files
_PIECE = f"{TRACK}, name, start_ns, end_ns, count, busy, longest"


class Timeline:
    """One thread at a time may use it."""

    def __init__(self, profile: Profile, summary: Callable[[], Summary] | None = None) -> None:
        """`summary` is called only after the pass over the events, so another thread can make it meanwhile."""
        self._profile = profile
        self._derived = DerivedSpans(profile)
        self._events = Events(profile, self._derived.sql)
        self._curves = Curves(profile)
        first, last = profile.row(self._events.first_and_last_start())
        bins = max(_FEWEST_BINS, _COARSE_BINS // max(1, len(profile.processes)))
        self._coarse_shift = (((last or 0) - (first or 0)) // bins).bit_length()
        merged = (_merged(each, self._coarse_shift) for each in self._events.queries())
        profile.rows(f"CREATE OR REPLACE TABLE coarse AS {' UNION ALL '.join(merged)}")
        self.summary = summary() if summary else summary_of(profile)
        self._describer = Describer(self.summary)
        self._derived.start(self.summary)
        self.from_ns, self.to_ns, self.events = profile.row(
            f"""SELECT coalesce(min(start_ns), 0), coalesce(max(end_ns), 1), coalesce(sum(count), 0) FROM (
                    SELECT start_ns, end_ns, count FROM coarse
                    UNION ALL SELECT start_ns, end_ns, 0 FROM {self._derived.sql})"""
        )

    @cached_property
    def lanes(self) -> list[dict[str, Any]]:
        tracks = self._profile.rows(
            "SELECT process, kind, owner, stream, max(row) + 1 FROM coarse GROUP BY ALL"
        )
        return lanes(self._profile, [*tracks, *self._derived.tracks], self._curves)

    @cached_property
    def opening(self) -> tuple[int, int, int] | None:
        """Returns the process, the start and the end of a typical step."""
        if not (scope := scope_of(self.summary)):
            return None
        return scope.process.model.number, *step_span(scope.steps, typical_step(scope.steps))

    def _after_earlier_work(self) -> tuple[int, int, int] | None:
        """The report leaves out the time in which the GPU still ran work from before the trace."""
        ends = [
            (each.model.number, int(each.model.earlier_work.ends[-1]), self.to_ns)
            for each in self.summary.processes.values()
            if len(each.model.earlier_work)
        ]
        return min(ends, key=lambda each: each[1], default=None)

    def outline(self) -> dict[str, Any]:
        return {
            "from": self.from_ns,
            "to": self.to_ns,
            "events": self.events,
            "lanes": self.lanes,
            "processes": list(process_names(self._profile).items()),
            "opening": self.opening or self._after_earlier_work(),
            "has_path": path_process(self.summary) is not None,
        }

    def overview(self, most_pieces: int = 60_000, most_bins: int = 2048) -> dict[str, Any]:
        rows = max(1, sum(lane["rows"] for lane in self.lanes))
        bins = max(16, min(most_bins, most_pieces // rows))
        processes = None if len(self._profile.processes) <= _FEW_PROCESSES else range(0)
        self._derived.prepare(self.from_ns, self.to_ns, processes)
        return {
            "outline": self.outline(),
            "frame": self._merged_frame(self.from_ns, self.to_ns, bins, "true"),
        }

    def frame(self, from_ns: int, to_ns: int, bins: int, processes: range | None = None) -> Frame:
        self._derived.prepare(from_ns, to_ns, processes)
        chosen = f"process BETWEEN {processes[0]} AND {processes[-1]}" if processes else "true"
        return self._merged_frame(from_ns, to_ns, bins, chosen)

    def whole(self) -> Frame:
        """Every event, with its details."""
        self._derived.prepare(self.from_ns, self.to_ns, None, is_all=True)
        return self._detailed("true") | {
            "curves": self._curves.between(self.from_ns, self.to_ns, 0)
        }

    def close_up(self, process: int, from_ns: int, to_ns: int, most_events: int) -> Frame | None:
        """Returns every event of the process in this span, unless there are too many."""
        self._derived.prepare(from_ns, to_ns, range(process, process + 1))
        shown = f"process = {process} AND start_ns <= {to_ns} AND end_ns >= {from_ns}"
        (count,) = self._profile.row(f"SELECT count(*) FROM {self._every(shown)}")
        curves = self._curves.between(from_ns, to_ns, 0)
        return self._detailed(shown) | {"curves": curves} if count <= most_events else None

    def unmerged(self, resolution: int) -> Frame:
        """Returns the longest of the events that stay apart at this resolution, and their calls, with details."""
        shift = resolution.bit_length() - 1
        pieces = " UNION ALL ".join(_merged(each, shift) for each in self._events.queries())
        self._profile.rows(
            f"""CREATE OR REPLACE TABLE unmerged AS
                SELECT process, start_ns, end_ns, correlation FROM {self._every("true")}
                SEMI JOIN (FROM ({pieces}) WHERE count = 1 ORDER BY longest DESC LIMIT {_MOST_UNMERGED})
                USING (process, kind, start_ns, end_ns)"""
        )
        return self._detailed(
            """(process, start_ns, end_ns) IN (SELECT (process, start_ns, end_ns) FROM unmerged)
               OR kind = 'call' AND correlation NOT NULL
                  AND (process, correlation) IN (SELECT (process, correlation) FROM unmerged)"""
        )

    def linked(self, process: int, start_ns: int, end_ns: int) -> Frame:
        """Returns the events with this start and end, and those that share their correlation id."""
        self._derived.prepare(start_ns, start_ns, range(process, process + 1))
        same = f"start_ns = {start_ns} AND end_ns = {end_ns}"
        (correlation,) = self._profile.row(
            f"SELECT max(correlation) FROM {self._every(f'process = {process} AND {same}')}"
        )
        wanted = f"process = {process} AND {same}"
        related = (
            [f"process = {process} AND correlation = {correlation} AND NOT ({same})"]
            if correlation
            else []
        )
        return self._detailed(
            wanted, *related, preference=f"{same} DESC, kind = 'call' DESC, start_ns"
        )

    def neighbour(
        self, lane: int, row: int, time_ns: int, direction: int
    ) -> tuple[int, int] | None:
        """Returns the span of the first event of a row that starts after this time, or of the last before it."""
        for reach_ns in (
            _REACHES_NS if 0 <= lane < len(self.lanes) and "stream" in self.lanes[lane] else ()
        ):
            low, high = (
                (time_ns, time_ns + reach_ns) if direction > 0 else (time_ns - reach_ns, time_ns)
            )
            near = f"{is_in_lane_sql(self.lanes[lane])} AND row = {row} AND start_ns > {low} AND start_ns < {high}"
            for start_ns, end_ns in self._profile.rows(
                f"""SELECT start_ns, end_ns FROM {self._every(near)}
                    ORDER BY start_ns {"ASC" if direction > 0 else "DESC"} LIMIT 1"""
            ):
                return start_ns, end_ns
        return None

    def sums(self, from_ns: int, to_ns: int) -> list[dict[str, Any]]:
        """Returns the count, the time inside the span, and the longest of each name's events."""
        inside = self._every(
            f"""start_ns < {to_ns} AND end_ns >= {from_ns} AND (end_ns > {from_ns} OR start_ns = end_ns)
                AND (kind <> 'call' OR row = 0)"""
        )
        result = self._profile.stream(
            f"""SELECT process, kind, name, count(*) AS count,
                       sum(least(end_ns, {to_ns}) - greatest(start_ns, {from_ns})) AS ns,
                       arg_max([start_ns, end_ns], longest) AS longest
                FROM {inside} GROUP BY process, kind, name"""
        )
        return [dict(zip(result.columns, each, strict=True)) for each in result.rows]

    def _merged_frame(self, from_ns: int, to_ns: int, bins: int, processes: str) -> Frame:
        shift = ((to_ns - from_ns) // bins).bit_length()
        shown = f"start_ns <= {to_ns} AND end_ns >= {from_ns} AND {processes}"
        if shift >= self._coarse_shift:
            parts = [f"FROM coarse WHERE {shown}"]
        else:
            # Long events come from the coarse pieces, so that only files near the window are read.
            long = 1 << self._coarse_shift
            parts = self._events.queries(
                f"{shown} AND start_ns > {from_ns - long} AND longest < {long}"
            )
            parts.append(f"FROM coarse WHERE {shown} AND longest >= {long}")
        pieces = " UNION ALL ".join(
            _merged(each, shift) for each in (*parts, self._events.derived(shown))
        )
        rows = self._profile.rows(f"FROM ({pieces}) ORDER BY {TRACK}, start_ns")
        return merged_frame(rows) | {
            "resolution": 1 << shift,
            "curves": self._curves.between(from_ns, to_ns, shift),
        }

    def _every(self, *conditions: str) -> str:
        """Each condition gets queries of its own, since only a simple one lets DuckDB skip files."""
        queries = (
            query
            for each in conditions
            for query in (*self._events.queries(each), self._events.derived(each))
        )
        return f"({' UNION ALL BY NAME '.join(queries)})"

    def _detailed(self, *conditions: str, preference: str | None = None) -> Frame:
        limit = f"ORDER BY {preference} LIMIT {_MOST_LINKED}" if preference else ""
        rows = self._profile.stream(
            f"""SELECT {TRACK}, name, start_ns, end_ns, coalesce(correlation, 0), details, bytes, stack
                FROM (FROM {self._every(*conditions)} {limit}) ORDER BY {TRACK}, start_ns"""
        ).rows
        return detailed_frame(rows, self._describer) | {"resolution": 0, "curves": []}


def _merged(pieces: str, shift: int) -> str:
    return f"""(
        SELECT {TRACK}, arg_max(name, longest) AS name, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
               sum(count)::BIGINT AS count, sum(busy)::BIGINT AS busy, max(longest) AS longest
        FROM (SELECT {_PIECE}, start_ns >> {shift} AS bin, if(longest >= {1 << shift}, end_ns, NULL) AS apart {pieces})
        GROUP BY {TRACK}, bin, apart)"""
