"""Writes a whole profile from rows that arrive in any order, in bounded memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from gputime.profile import folder as layout
from gputime.profile.columns import Columns, column_of, joined, numbers, reals_of, row_count
from gputime.profile.database import Connection
from gputime.profile.metadata import Manifest, ProcessState, write_json
from gputime.profile.parts import PartIndex, Rows, write_part
from gputime.profile.schema import GPU_WORK_TABLES, STORED_TABLES

_ROWS_HELD = 750_000
_TIMES = ("start_ns", "end_ns")


@dataclass
class NewProcess:
    """With no start or end in its state, it lasts from its first event to its last."""

    state: ProcessState
    held: dict[tuple[str, frozenset[str]], list[Columns]] = field(default_factory=dict)
    parts: int = 0
    has_gpu_work: bool = False
    first_ns: int | None = None
    last_ns: int | None = None


class ProfileWriter:
    def __init__(self, folder: Path, connection: Connection, origin_ns: int | None = None) -> None:
        """Creates the folder of a new profile, whose times count from `origin_ns`.

        By default the origin is the earliest time seen before the first rows are written.
        """
        self.processes: list[NewProcess] = []
        self.origin_ns = origin_ns
        self._folder = folder
        self._connection = connection
        self._rows_held = 0
        self._earliest: list[int] = []
        folder.mkdir()

    def add_process(self, state: ProcessState) -> NewProcess:
        self.processes.append(NewProcess(state))
        return self.processes[-1]

    def start_no_later_than(self, time_ns: int) -> None:
        self._earliest = [min([time_ns, *self._earliest])]

    def add(self, process: NewProcess, table: str, columns: Columns) -> None:
        if not row_count(columns):
            return
        process.held.setdefault((table, frozenset(columns)), []).append(columns)
        process.has_gpu_work |= table in GPU_WORK_TABLES.values()
        if table != "overheads":
            self._note_times(process, columns)
        self._rows_held += row_count(columns)
        if self._rows_held > _ROWS_HELD:
            self._write_held(final=False)

    def add_records(
        self, process: NewProcess, table: str, records: Sequence[Mapping[str, Any]]
    ) -> None:
        self.add(process, table, columns_from_records(table, records))

    def finish(self, manifest: Manifest) -> None:
        self._write_held(final=True)
        write_json(self._folder / layout.MANIFEST, manifest)

    def settle_origin(self) -> int:
        if self.origin_ns is None:
            self.origin_ns = min(self._earliest, default=0)
        return self.origin_ns

    def _note_times(self, process: NewProcess, columns: Columns) -> None:
        seen = [each for each in (process.first_ns, process.last_ns) if each is not None]
        for name in columns.keys() & _TIMES:
            times = np.ma.compressed(numbers(columns, name))
            seen += [int(times.min()), int(times.max())] if len(times) else []
        if seen:
            process.first_ns, process.last_ns = min(seen), max(seen)
            self.start_no_later_than(min(seen))

    def _write_held(self, final: bool) -> None:
        origin = self.settle_origin()
        for number, process in enumerate(self.processes):
            if not process.held and not final:
                continue
            state = process.state
            if state.start_ns is None and process.first_ns is not None:
                state = replace(state, start_ns=process.first_ns - origin)
            if state.end_ns is None and process.last_ns is not None:
                state = replace(state, end_ns=process.last_ns - origin)
            folder = self._folder / f"process-{number:06}-00000000"
            folder.mkdir(exist_ok=True)
            rows = (
                Rows(table, _from_origin(joined(each), origin))
                for (table, _), each in process.held.items()
            )
            part = layout.part_folder(folder, process.parts)
            write_part(self._connection, part, rows, PartIndex([], state))
            process.parts += 1
            process.held = {}
        self._rows_held = 0


def columns_from_records(table: str, records: Sequence[Mapping[str, Any]]) -> Columns:
    schema = STORED_TABLES[table].columns
    values = {name: [record.get(name) for record in records] for name in set().union(*records)}
    return {
        name: reals_of(each)
        if schema[name] == "DOUBLE"
        else column_of(each, schema[name] == "VARCHAR")
        for name, each in values.items()
    }


def _from_origin(columns: Columns, origin_ns: int) -> Columns:
    return {
        **columns,
        **{name: numbers(columns, name) - origin_ns for name in columns.keys() & _TIMES},
    }
