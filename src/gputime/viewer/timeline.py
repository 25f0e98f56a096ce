"""Stretches of the timeline, at the detail that a screen can show.

Events shorter than a bin merge into one piece that keeps their count, their total time and the longest
of them. One pass stores coarse pieces; only a narrow window goes back to the profile.
"""

from typing import Any

from gputime.profile.profile import Profile
from gputime.viewer.curves import Curves
from gputime.viewer.events import TRACK, Events
from gputime.viewer.frames import CallSites, Frame, detailed_frame, merged_frame
from gputime.viewer.lanes import lanes

_COARSE_BINS, _FEWEST_BINS = 1 << 17, 1 << 11
_MOST_LINKED = 2000
_PIECE = f"{TRACK}, name, start_ns, end_ns, count, busy, longest"


class Timeline:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._events = Events(profile)
        self._call_sites = CallSites(profile)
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
        return merged_frame(rows) | {
            "resolution": 1 << shift,
            "curves": self._curves.between(from_ns, to_ns, shift),
        }

    def whole(self) -> Frame:
        """Every event, with its details."""
        return self._detailed("true") | {
            "curves": self._curves.between(self.from_ns, self.to_ns, 0)
        }

    def linked(self, process: int, start_ns: int, end_ns: int) -> Frame:
        """Returns the event with this start and end, and those that share its correlation id."""
        same = f"start_ns = {start_ns} AND end_ns = {end_ns}"
        (correlation,) = self._profile.row(
            f"SELECT max(correlation) FROM {self._every(f'process = {process} AND {same}')}"
        )
        wanted = f"correlation = {correlation}" if correlation else same
        return self._detailed(
            f"process = {process} AND {wanted}", f"kind = 'call' DESC, {same} DESC"
        )

    def summary(self, from_ns: int, to_ns: int) -> list[tuple[Any, ...]]:
        """Returns the kind, name, count and total time of the events in the span, clipped to it."""
        inside = self._every(
            f"start_ns <= {to_ns} AND end_ns >= {from_ns} AND (kind <> 'call' OR row = 0)"
        )
        return self._profile.rows(
            f"""SELECT kind, name, count(*), sum(least(end_ns, {to_ns}) - greatest(start_ns, {from_ns}))
                FROM {inside} GROUP BY kind, name"""
        )

    def _every(self, condition: str) -> str:
        return f"({' UNION ALL BY NAME '.join(self._events.queries(condition))})"

    def _detailed(self, condition: str, preference: str | None = None) -> Frame:
        limit = f"ORDER BY {preference} LIMIT {_MOST_LINKED}" if preference else ""
        rows = self._profile.stream(
            f"""SELECT {TRACK}, name, start_ns, end_ns, coalesce(correlation, 0), details, bytes, stack
                FROM (FROM {self._every(condition)} {limit}) ORDER BY {TRACK}, start_ns"""
        ).rows
        return detailed_frame(rows, self._call_sites) | {"resolution": 0, "curves": []}


def _merged(pieces: str, shift: int) -> str:
    return f"""(
        SELECT {TRACK}, arg_max(name, longest) AS name, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
               sum(count)::BIGINT AS count, sum(busy)::BIGINT AS busy, max(longest) AS longest
        FROM (SELECT {_PIECE}, start_ns >> {shift} AS bin, if(longest >= {1 << shift}, end_ns, NULL) AS apart {pieces})
        GROUP BY {TRACK}, bin, apart)"""
