"""Spreads the events of a stream or thread over lanes, so that on each lane they nest properly."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gputime.exporters.batches import group_rows
from gputime.profile.columns import LARGEST, Numbers

_FEW_LANES = 8  # up to here, trying each lane is faster than a search with NumPy


class Track(NamedTuple):
    """A stream, a thread, or another sequence of events within one process."""

    title: str  # such as "stream", "thread" or "migrations"
    device: int | None
    id: int | None
    may_nest: bool


@dataclass(frozen=True)
class Lane:
    """A row of a trace viewer. A track has extra lanes if its events overlap without nesting."""

    number: int  # unique within the profile
    process: int
    name: str
    thread: int | None
    device: int | None
    is_extra: bool


class ProcessLanes:
    """The lanes of one process. Events must be given in order of their start."""

    def __init__(
        self, process: int, first_number: int, names: Mapping[tuple[str, int | None], str]
    ) -> None:
        self.all: list[Lane] = []
        self._process = process
        self._first_number = first_number
        self._names = names
        self._packers: dict[Track, LanePacker] = {}
        self._indexes: dict[tuple[Track, int], int] = {}

    def place(
        self, tracks: list[Track], track_of: Numbers, starts: Numbers, ends: Numbers
    ) -> Numbers:
        """Returns each event's lane as an index into `all`. `track_of` indexes `tracks`."""
        levels = np.zeros(len(starts), np.int64)
        edges = np.cumsum(np.bincount(track_of))[:-1]
        rows_by_track = np.split(np.argsort(track_of, kind="stable"), edges)
        for track, rows in zip(tracks, rows_by_track, strict=True):
            if track not in self._packers:
                self._packers[track] = LanePacker(track.may_nest)
            levels[rows] = self._packers[track].pack(starts[rows], ends[rows])
        used = group_rows(track_of, levels)
        indexes = [self._index(tracks[track_of[row]], int(levels[row])) for row in used.first_rows]
        return np.asarray(np.array(indexes)[used.numbers])

    def _index(self, track: Track, level: int) -> int:
        if (track, level) not in self._indexes:
            name = track.title if track.id is None else f"{track.title} {track.id}"
            if track.id is not None and (given := self._names.get((track.title, track.id))):
                name += f" ({given})"
            thread = track.id if track.title == "thread" else None
            number = self._first_number + len(self.all)
            self._indexes[track, level] = len(self.all)
            self.all.append(Lane(number, self._process, name, thread, track.device, level > 0))
        return self._indexes[track, level]


class LanePacker:
    """Puts each event of one track on the first lane that is free, or on which it nests."""

    def __init__(self, may_nest: bool) -> None:
        self._may_nest = may_nest
        self._open_ends: list[list[int]] = [[]]  # for each lane, from the outermost event inwards
        self._last_ends = np.zeros(1, np.int64)  # of the latest event on each lane but the first

    def pack(self, starts: Numbers, ends: Numbers) -> Numbers:
        """Returns each event's lane, counted from 0."""
        # Most events overlap no other. They go on the first lane and affect no later event.
        earlier_end = max(self._open_ends[0], default=-LARGEST)
        is_alone = np.maximum.accumulate(np.append(earlier_end, ends[:-1])) <= starts
        is_alone &= np.append(ends[:-1] <= starts[1:], False)
        lanes = np.zeros(len(starts), np.int64)
        lanes[~is_alone] = self._pack_each(starts[~is_alone].tolist(), ends[~is_alone].tolist())
        return lanes

    def _pack_each(self, starts: list[int], ends: list[int]) -> list[int]:
        lanes = []
        first_lane, may_nest = self._open_ends[0], self._may_nest
        for start_ns, end_ns in zip(starts, ends, strict=True):
            while first_lane and first_lane[-1] <= start_ns:
                first_lane.pop()
            if not first_lane or (may_nest and end_ns <= first_lane[-1]):
                first_lane.append(end_ns)
                lanes.append(0)
            else:
                lane = self._extra_lane(start_ns, end_ns)
                self._open_ends[lane].append(end_ns)
                self._last_ends[lane] = end_ns
                lanes.append(lane)
        return lanes

    def _extra_lane(self, start_ns: int, end_ns: int) -> int:
        for lane in self._candidates(start_ns, end_ns):
            open_ends = self._open_ends[lane]
            while open_ends and open_ends[-1] <= start_ns:
                open_ends.pop()
            if not open_ends or (self._may_nest and end_ns <= open_ends[-1]):
                return lane
            self._last_ends[lane] = open_ends[-1]
        self._open_ends.append([])
        if len(self._open_ends) > len(self._last_ends):
            self._last_ends = np.resize(self._last_ends, 2 * len(self._last_ends))
        return len(self._open_ends) - 1

    def _candidates(self, start_ns: int, end_ns: int) -> Iterable[int]:
        """Returns the extra lanes, less those whose latest event certainly blocks this one."""
        count = len(self._open_ends)
        if count <= _FEW_LANES:
            return range(1, count)
        last_ends = self._last_ends[1:count]
        may_fit = last_ends <= start_ns
        if self._may_nest:
            may_fit |= last_ends >= end_ns
        return map(int, may_fit.nonzero()[0] + 1)
