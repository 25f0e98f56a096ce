"""How far a process has been swept, and what of that still holds when more of it has been recorded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import takewhile
from typing import Self

from msgspec import Struct

from gputime.analyses.sweep.totals import Totals
from gputime.analyses.time.device_totals import DeviceTotals, Neighbours
from gputime.analyses.totals.reducers import Tables
from gputime.model.event_tables import EVENT_TABLES
from gputime.model.run import ProcessModel
from gputime.model.step_times import Marks
from gputime.profile.columns import LARGEST
from gputime.profile.database import literals
from gputime.profile.process import TableFile

_MERGED_AT_ONCE = 8
_TIMED_TABLES = (*EVENT_TABLES, "windows")
_MAY_BE_OPEN = ("calls", "ranges", "windows")


class SliceTimes(Struct):
    """What one slice keeps apart, unmerged, so that any span or any choice of steps can be added up later.

    Totals are kept by the fingerprint of the time that they cover.
    """

    start_ns: int
    end_ns: int
    edges: dict[int, Neighbours]  # by device
    devices: dict[int, dict[bytes, DeviceTotals]]
    tables: dict[bytes, Tables]
    marks: Marks


class Stretch(Struct, frozen=True):
    """Consecutive slices, with their totals merged."""

    totals: Totals
    slices: list[SliceTimes]
    # What later records must stay clear of, or else these slices are swept again.
    reach_ns: int
    highest_unlaunched_correlation: int

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Totals.merged([each.totals for each in parts]),
            [each for part in parts for each in part.slices],
            max(each.reach_ns for each in parts),
            max(each.highest_unlaunched_correlation for each in parts),
        )


class Progress(Struct):
    stretches: list[Stretch] = []
    # What had been recorded when they were last checked.
    last_segment: int = -1
    fingerprint: bytes = b""
    open_starts: dict[str, list[int]] = {}  # by table, of the rows that had not ended

    @property
    def swept_until_ns(self) -> int:
        return self.stretches[-1].slices[-1].end_ns if self.stretches else -LARGEST

    def add(self, stretch: Stretch) -> None:
        """Appends a stretch of swept slices, and merges older stretches into longer ones.

        Merging bounds the memory. Recent stretches stay short, so that a record that arrives late
        forces only a little to be swept again.
        """
        stretches = self.stretches
        stretches.append(stretch)
        last = len(stretches) - 1
        while (first := last - _MERGED_AT_ONCE) >= 0 and len(stretches[first].slices) == len(
            stretches[last].slices
        ):
            stretches[first:last] = [Stretch.merged(stretches[first:last])]
            last = first

    def catch_up(self, process: ProcessModel) -> None:
        """Drops the stretches that the process's newer parts change, or all if its older parts have changed."""
        if self.fingerprint != _fingerprint(process, self.last_segment):
            self.stretches, self.last_segment, self.open_starts = [], -1, {}
        newest = process.profile.only_process.last_segment
        if newest != self.last_segment:
            if self.stretches:
                earliest_ns, lowest_correlation = self._first_change(process)
                self.stretches = list(
                    takewhile(
                        lambda each: (
                            each.reach_ns < earliest_ns
                            and each.highest_unlaunched_correlation < lowest_correlation
                        ),
                        self.stretches,
                    )
                )
            self.open_starts = _open_starts(process)
        self.last_segment, self.fingerprint = newest, _fingerprint(process, newest)

    def _first_change(self, process: ProcessModel) -> tuple[int, int]:
        """Returns the earliest time that new rows affect, and the new calls' lowest correlation id.

        A row that had no end in the earlier sweep was assumed to last for ever. Once its end is
        known, it changes only the time after that end.
        """
        earliest_ns = lowest_correlation = LARGEST
        for table in _TIMED_TABLES:
            was_open = self.open_starts.get(table, [])
            files = [
                (process.number, file)
                for own, file in _files(process)
                if own == table and file.segment > self.last_segment
            ]
            start, correlation = _start_sql(table), "correlation" if table == "calls" else "NULL"
            is_old = f"{start} IN ({literals([*was_open, LARGEST])})"
            ((changed_ns, lowest, still_there),) = (
                process.profile.file_rows(
                    f"""SELECT min(if({is_old}, end_ns, {start})), min({correlation}) FILTER (NOT {is_old}),
                           list({start}) FILTER ({is_old} AND {start} < {LARGEST})
                    FROM {process.profile.sql_for_files(table, files)}"""
                )
                if files
                else ((None, None, None),)
            )
            vanished = Counter(was_open) - Counter(still_there or [])
            # A new row that merely shares its start with an open one must not pass for it.
            strangers = Counter(still_there or []) - Counter(was_open)
            earliest_ns = min(
                each
                for each in (earliest_ns, changed_ns, *vanished, *strangers)
                if each is not None
            )
            lowest_correlation = min(lowest_correlation, LARGEST if lowest is None else lowest)
        return earliest_ns, lowest_correlation


def _files(process: ProcessModel) -> Iterator[tuple[str, TableFile]]:
    own = process.profile.only_process.files
    return ((table, file) for table in sorted(own) for file in own[table])


def _start_sql(table: str) -> str:
    """Returns SQL for a row's start time, with a substitute where the start is NULL.

    A recording window with no start was open from the beginning. Other rows with no start belong to
    the last slice.
    """
    return f"coalesce(start_ns, {-LARGEST if table == 'windows' else LARGEST})"


def _open_starts(process: ProcessModel) -> dict[str, list[int]]:
    found = {}
    for table in _MAY_BE_OPEN:
        if files := [
            (process.number, file)
            for own, file in _files(process)
            if own == table and file.unfinished
        ]:
            rows = process.profile.file_rows(
                f"SELECT {_start_sql(table)} FROM {process.profile.sql_for_files(table, files)}"
            )
            found[table] = [start for (start,) in rows if start < LARGEST]
    return found


def _fingerprint(process: ProcessModel, last_segment: int) -> bytes:
    """Returns a hash of the files up to that segment, and of the other facts on which a slice depends."""
    files = [
        (table, file.segment, file.rows, file.crc32)
        for table, file in _files(process)
        if file.segment <= last_segment and not file.unfinished
    ]
    facts = (
        process.backward_threads,
        process.profile.has("frames"),
        process.profile.has("calls"),
        list(process.profile.only_process.damage),
    )
    return blake2b(repr((files, facts)).encode(errors="replace"), digest_size=16).digest()
