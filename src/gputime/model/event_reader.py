"""Reads a profile's events into arrays, a file at a time, and keeps the recently used files.

A query costs milliseconds however few rows it gives. So small files are read many at once, across
processes, and a large process is read only where its files' extents say that rows can be.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from gputime.model.arrays import is_sorted
from gputime.model.event_tables import EVENT_TABLES
from gputime.model.events import Calls, Events, Ranges, Work
from gputime.model.labels import CallLabel, Catalogue, RangeLabel, WorkLabel
from gputime.profile.extents import Extent, read_extents
from gputime.profile.process import TableFile
from gputime.profile.profile import Profile
from gputime.profile.schema import GPU_WORK_TABLES

WORK_TABLES = tuple(GPU_WORK_TABLES.values())
SMALL_PROCESS_ROWS = 20_000  # of all its tables together; such a process is always read whole

_BATCH_ROWS = 100_000
_KEPT_ROWS = 2_500_000  # about 100 MB

_E = TypeVar("_E", bound=Events)
_File = tuple[int, TableFile]  # with its process's number


class EventReader:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.work_labels = Catalogue[WorkLabel]()
        self.call_labels = Catalogue[CallLabel]()
        self.range_labels = Catalogue[RangeLabel]()
        self._extents: dict[Path, Extent] = {}
        self._kept: OrderedDict[Path, Events] = OrderedDict()
        self._kept_rows = 0
        self._reading = Lock()  # slices are reduced on several threads

    def row_count(self, process: int) -> int:
        return sum(map(self.profile.processes[process].row_count, EVENT_TABLES))

    def is_small(self, process: int) -> bool:
        return self.row_count(process) <= SMALL_PROCESS_ROWS

    def files(self, process: int, tables: Iterable[str]) -> list[tuple[str, TableFile, Extent]]:
        own = self.profile.processes[process].files
        files = [(table, file) for table in tables for file in own.get(table, ())]
        if any(file.path not in self._extents for _, file in files):
            paths = [file.path for table in EVENT_TABLES for file in own.get(table, ())]
            paths = [path for path in paths if path not in self._extents]
            is_small = self.is_small(process)
            self._extents |= (
                dict.fromkeys(paths, Extent()) if is_small else read_extents(self.profile, paths)
            )
        return [(table, file, self._extents[file.path]) for table, file in files]

    def each_file(
        self,
        kind: type[_E],
        process: int,
        tables: Iterable[str],
        may_hold: Callable[[Extent], bool],
    ) -> Iterator[_E]:
        """Yields the events of each file whose extent passes the test, sorted by start."""
        wanted = [
            (table, file) for table, file, extent in self.files(process, tables) if may_hold(extent)
        ]
        for place, (table, file) in enumerate(wanted):
            if (events := self._kept.get(file.path)) is None:
                with self._reading:
                    if file.path not in self._kept:
                        self._read(table, self._batch(process, table, wanted[place:]))
                    events = self._kept[file.path]
            with suppress(KeyError):
                self._kept.move_to_end(file.path)
            assert isinstance(events, kind)
            yield events

    def _batch(
        self, process: int, table: str, wanted: Sequence[tuple[str, TableFile]]
    ) -> list[_File]:
        """Returns the first wanted file, and as many of those that will be needed next as fit a batch."""

        def candidates() -> Iterator[_File]:
            yield from ((process, file) for own_table, file in wanted if own_table == table)
            for number, later in self.profile.processes.items() if self.is_small(process) else ():
                if number > process and self.is_small(number):
                    yield from ((number, file) for file in later.files.get(table, ()))

        batch: list[_File] = []
        rows = 0
        for number, file in candidates():
            if file.path in self._kept:
                continue
            if (rows := rows + file.rows) > _BATCH_ROWS and batch:
                break
            batch.append((number, file))
        return batch

    def _read(self, table: str, files: list[_File]) -> None:
        schema = EVENT_TABLES[table]
        source = f"{self.profile.sql_for_files(table, files)} WHERE {schema.condition}"
        label_id = schema.label_id_sql(table)
        columns = {**schema.columns, "labels": label_id} | (
            {"files": "file_number"} if files[1:] else {}
        )
        arrays = self.profile.file_arrays(
            f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in columns.items())} FROM {source}"
        )

        def describe() -> Iterator[tuple[int, Any]]:
            sql = f"SELECT DISTINCT {label_id}, {', '.join(schema.label_columns)} FROM {source}"
            return ((id, schema.label(*values)) for id, *values in self.profile.file_rows(sql))

        arrays["labels"] = self._catalogue(schema.events).codes_of(arrays["labels"], describe)
        numbers = arrays.pop("files", None)
        events = schema.events(**arrays)
        edges = [0, len(events)]
        if numbers is not None:
            if not is_sorted(numbers):
                events, numbers = events[np.argsort(numbers, kind="stable")], np.sort(numbers)
            edges = np.searchsorted(numbers, np.arange(len(files) + 1)).tolist()

        while self._kept and self._kept_rows + len(events) > _KEPT_ROWS:
            self._kept_rows -= len(self._kept.popitem(last=False)[1])
        self._kept_rows += len(events)
        for (_, file), (first, last) in zip(files, pairwise(edges), strict=True):
            self._kept[file.path] = events[first:last].in_order()

    def _catalogue(self, kind: type[Events]) -> Catalogue[Any]:
        catalogues: dict[type[Events], Catalogue[Any]] = {
            Work: self.work_labels, Calls: self.call_labels, Ranges: self.range_labels,
        }  # fmt: skip
        return catalogues[kind]
