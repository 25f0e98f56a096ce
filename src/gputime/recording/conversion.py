"""Turns one log segment into one part."""

from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import numpy as np

from gputime.cuda.ids import COPY_DIRECTIONS, MEMORY_KINDS
from gputime.profile.columns import Column, Columns, Numbers, Texts, numbers, take, texts
from gputime.profile.database import Connection
from gputime.profile.metadata import ProcessState, is_plain_file
from gputime.profile.parts import Part, PartIndex, Rows, write_part
from gputime.recording.job import rank_from
from gputime.recording.raw_log import Segment
from gputime.symbols.demangle import demangle

_MAX_SEGMENT_BYTES = 512 << 20  # the collector starts a new segment at 16 MiB
_RANGE_KINDS = ("push", "start", "mark")
_MAY_BE_OPEN = ("calls", "ranges", "windows")


def read_segment(log: Path) -> Segment:
    """Raises OSError, or ValueError for a log that cannot be understood."""
    size = log.lstat().st_size
    if size > _MAX_SEGMENT_BYTES or (log.exists() and not is_plain_file(log)):
        raise ValueError("it is not a log segment")
    return Segment(log.read_bytes())


def convert_segment(connection: Connection, segment: Segment, folder: Path) -> Part:
    """Raises OSError, or ValueError for a log that cannot be understood."""
    chunks = segment.chunks
    try:
        index = PartIndex(
            files=[],
            process=process_state(segment),
            damaged_chunks=segment.lost_chunks,
            first_chunk=chunks[0].sequence if chunks else None,
            last_chunk=chunks[-1].sequence if chunks else None,
        )
        return write_part(connection, folder, _tables(segment), index)
    except (KeyError, duckdb.DataError, duckdb.ProgrammingError) as error:
        raise ValueError(f"its records are not valid: {error}") from None


def process_state(segment: Segment) -> ProcessState:
    header = segment.header
    last = segment.chunks_with("status")[-1:]
    status, notes, counters = (
        segment.records(name, last) for name in ("status", "notes", "counters")
    )
    return ProcessState(
        host=header.host,
        pid=header.pid,
        parent_pid=header.parent_pid,
        rank=rank_from(header.variables),
        command=header.command,
        variables=header.variables,
        launch=header.launcher,
        start_ns=header.start_ns - header.origin_ns,
        end_ns=_last_number(status, "time_ns"),
        ended=bool(_last_number(status, "ended")),
        notes=dict(zip(_strings(notes, "name"), _strings(notes, "value"), strict=True)),
        counters=dict(zip(_strings(counters, "name"), _integers(counters, "value"), strict=True)),
    )


def _tables(segment: Segment) -> Iterator[Rows]:
    last = segment.chunks_with("status")[-1:]
    for table, translate in _TRANSLATIONS.items():
        if not (records := segment.records(table)):
            continue
        if table in _MAY_BE_OPEN:
            # Every chunk repeats what was open at its time. Only the last such list still holds.
            records = take(records, ~_is_open(records))
            if latest := segment.records(table, last):
                yield Rows(table, translate(take(latest, _is_open(latest))), unfinished=True)
        yield Rows(table, translate(records))
    yield from _labels(segment)


def _is_open(records: Columns) -> Numbers:
    return np.ma.getmaskarray(numbers(records, "end_ns"))


def _with_demangled_name(records: Columns) -> Columns:
    return {**records, "name": texts(records, "symbol").map(demangle)}


def _copies(records: Columns) -> Columns:
    return {
        **records,
        "direction": Texts.from_enum(numbers(records, "copy_kind"), COPY_DIRECTIONS),
        "source_memory": Texts.from_enum(numbers(records, "source_kind"), MEMORY_KINDS),
        "destination_memory": Texts.from_enum(numbers(records, "destination_kind"), MEMORY_KINDS),
        "batch_size": records["copy_count"],
    }


def _memsets(records: Columns) -> Columns:
    return {**records, "memory": Texts.from_enum(numbers(records, "memory_kind"), MEMORY_KINDS)}


def _ranges(records: Columns) -> Columns:
    return {**records, "kind": Texts.from_enum(numbers(records, "range_kind"), _RANGE_KINDS)}


_TRANSLATIONS: dict[str, Callable[[Columns], Columns]] = {
    "kernels": _with_demangled_name,
    "copies": _copies,
    "memsets": _memsets,
    "calls": dict,
    "ranges": _ranges,
    "failed_launches": _with_demangled_name,
    "overheads": dict,
    "windows": dict,
    "devices": dict,
}


def _labels(segment: Segment) -> Iterator[Rows]:
    if not (labels := segment.records("labels")):
        return
    kinds = np.array(_strings(labels, "kind"))

    def rows(table: str, key: str, columns: dict[str, str]) -> Rows:
        chosen = np.isin(kinds, list(columns.values()))
        names = texts(labels, "name")[chosen]
        named: dict[str, Column] = {
            column: Texts(np.where(kinds[chosen] == kind, names.codes, 0), names.values)
            for column, kind in columns.items()
        }
        return Rows(
            table, {key: labels["id"][chosen], "named_ns": labels["start_ns"][chosen]} | named
        )

    yield rows("threads", "thread", {"name": "thread", "system_name": "os_thread"})
    yield rows("streams", "stream", {"name": "stream"})
    yield rows("devices", "device", {"label": "device"})


def _strings(records: Columns, name: str) -> list[str]:
    column = texts(records, name) if records else Texts.of([])
    return [column.values[code] or "" for code in column.codes]


def _integers(records: Columns, name: str) -> list[int]:
    return list(np.ma.filled(numbers(records, name), 0).tolist()) if records else []


def _last_number(records: Columns, name: str) -> int | None:
    return next(reversed(_integers(records, name)), None)
