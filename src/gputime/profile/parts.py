"""A part: the Parquet files of one stretch of one process, committed together."""

import json
import os
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated

import duckdb
import numpy as np
from msgspec import Meta, Struct

from gputime.profile.columns import Columns, Texts, numbers, row_count, take
from gputime.profile.database import Connection, literal, path_text
from gputime.profile.derived import with_derived_columns
from gputime.profile.metadata import ProcessState, is_plain_file, read_json, write_json
from gputime.profile.renaming import nonce, rename
from gputime.profile.schema import STORED_TABLES

_INDEX = "part.json"


class StoredFile(Struct, frozen=True):
    name: Annotated[str, Meta(pattern=r"^\w+\.parquet\Z")]
    table: str
    rows: int
    crc32: int
    columns: list[str]
    unfinished: bool = False


class PartIndex(Struct, frozen=True):
    files: list[StoredFile]
    process: ProcessState
    damaged_chunks: int = 0
    first_chunk: int | None = None
    last_chunk: int | None = None


@dataclass(frozen=True)
class Rows:
    table: str
    columns: Columns
    # Calls and ranges that were open when the part ended. A later part supersedes them.
    unfinished: bool = False


@dataclass(frozen=True)
class Part:
    folder: Path
    index: PartIndex

    @property
    def segment(self) -> int:
        return int(self.folder.name.removeprefix("kept-"))

    def path(self, file: StoredFile) -> Path:
        return self.folder / file.name

    def is_intact(self, file: StoredFile) -> bool:
        """Returns whether the file still matches its stored CRC-32.

        DuckDB checks no checksum in Parquet files, so a flipped bit would silently give wrong
        totals.
        """
        path = self.path(file)
        try:
            return is_plain_file(path) and _checksum(path) == file.crc32
        except OSError:
            return False


def read_part(folder: Path) -> Part:
    """Raises OSError or ValueError."""
    if folder.is_symlink():
        raise ValueError(f"{folder.name} is a link")
    return Part(folder, read_json(folder / _INDEX, PartIndex))


def write_part(
    connection: Connection, folder: Path, rows: Iterable[Rows], index: PartIndex
) -> Part:
    """Writes the rows as a new part in `folder`, and adds its files to `index`.

    The part appears whole or not at all. Raises OSError.
    """
    with _drafting(folder, index) as draft:
        for batch in rows:
            if row_count(batch.columns):
                index.files.append(_write_file(connection, draft, batch))
    return Part(folder, index)


def write_queried_part(
    connection: Connection, folder: Path, queries: Mapping[str, str], index: PartIndex
) -> Part:
    """Like `write_part`, for the result of a query for each table."""
    with _drafting(folder, index) as draft:
        for table, sql in queries.items():
            columns, path = list(STORED_TABLES[table].columns), _unused_path(draft, table)
            names = ", ".join(f'"{name}"' for name in columns)
            if rows := _copy(connection, f"SELECT {names} FROM ({sql})", path):
                index.files.append(StoredFile(path.name, table, rows, _checksum(path), columns))
            else:
                path.unlink()
    return Part(folder, index)


@contextmanager
def _drafting(folder: Path, index: PartIndex) -> Iterator[Path]:
    draft = folder.with_name(f".{folder.name}.{nonce()}")
    draft.mkdir()
    try:
        yield draft
        write_json(draft / _INDEX, index)
        rename(draft, folder)
    except duckdb.IOException as error:
        raise OSError(str(error)) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _copy(connection: Connection, sql: str, path: Path) -> int:
    ((rows,),) = connection.execute(
        f"COPY ({sql}) TO {literal(path_text(path))}"
        " (FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2, WRITE_BLOOM_FILTER false)"
    ).fetchall()
    return int(rows)


def make_durable(part: Part) -> None:
    """Syncs the part to disk.

    Otherwise a power cut just after its log was deleted could lose both the log and the part.
    """
    is_windows = sys.platform == "win32"  # which syncs only files, and only those open for writing
    folders = () if is_windows else (part.folder, part.folder.parent)
    for path in (*part.folder.iterdir(), *folders):
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write_file(connection: Connection, folder: Path, batch: Rows) -> StoredFile:
    schema = STORED_TABLES[batch.table].columns
    columns = with_derived_columns(batch.table, batch.columns)
    columns = _in_time_order({name: columns[name] for name in schema if name in columns})
    arrays, selected = {}, []
    for name, kind in schema.items():
        column = columns.get(name)
        if isinstance(column, Texts):
            arrays[name] = column.codes
            value = _text_sql(name, column)
        elif column is not None:
            arrays[name] = column
            value = f'"{name}"'
        else:
            value = "NULL"
        selected.append(f'try_cast({value} AS {kind}) AS "{name}"')
    connection.register("new_rows", arrays)
    path = _unused_path(folder, f"unfinished_{batch.table}" if batch.unfinished else batch.table)
    _copy(connection, f"SELECT {', '.join(selected)} FROM new_rows", path)
    connection.unregister("new_rows")
    return StoredFile(
        path.name, batch.table, row_count(columns), _checksum(path), list(schema), batch.unfinished
    )


def _text_sql(name: str, column: Texts) -> str:
    """Returns SQL that turns the codes in the column `name` into their texts.

    The texts are passed as one literal, since arrays of Python objects make DuckDB import pandas.
    """
    used = np.zeros(len(column.values), bool)
    used[column.codes] = True
    values = [text if is_used else None for text, is_used in zip(column.values, used, strict=True)]
    if all(text is None for text in values):
        return "NULL"
    as_json = literal(json.dumps(values, ensure_ascii=False))
    return f"""(SELECT from_json({as_json}, '["VARCHAR"]'))["{name}" + 1]"""


def _in_time_order(columns: Columns) -> Columns:
    """Returns the rows sorted by `start_ns`, if they have that column.

    Sorted times compress better, and let readers skip the rows that they do not need.
    """
    if "start_ns" not in columns:
        return columns
    starts = np.ma.filled(numbers(columns, "start_ns"), 0)
    if np.all(starts[:-1] <= starts[1:]):
        return columns
    return take(columns, np.argsort(starts, kind="stable"))


def _unused_path(folder: Path, stem: str) -> Path:
    paths = (folder / f"{stem}{f'_{copy}' if copy else ''}.parquet" for copy in count())
    return next(path for path in paths if not path.exists())


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
