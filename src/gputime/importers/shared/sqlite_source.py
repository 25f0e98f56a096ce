"""Reads a SQLite file that may lack tables or columns, or be damaged. It never writes to the file."""

import sqlite3
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from gputime.errors import GputimeError
from gputime.profile.columns import Numbers, Texts

_ROWS_A_PIECE = 50_000
_PIECES_A_BATCH = 10
_NULL = -(2**62)
_ID_LOOKUP = 20_000


class SqliteSource:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_damaged = False
        # Plain tables only: a view or a virtual table in a stranger's file could run for ever.
        listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        try:
            with closing(self._connect()) as connection:
                self.tables: set[str] = {name for (name,) in connection.execute(listing)}
            self._connection = self._connect()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise GputimeError(
                f"{path} is a SQLite file that is too damaged to read ({error}).",
                "Copy or export it again.",
            ) from None

    def close(self) -> None:
        self._connection.close()

    def columns(self, table: str) -> set[str]:
        if table not in self.tables:
            return set()
        return {column[1] for column in self._rows(f'PRAGMA table_info("{table}")')}

    def records(
        self, table: str, columns: Mapping[str, str], where: str = "1"
    ) -> Iterator[dict[str, Any]]:
        """Yields rows keyed by our column names, with None for a column that the table lacks."""
        present = self.columns(table)
        if not present:
            return
        values = ", ".join(f'"{name}"' if name in present else "NULL" for name in columns.values())
        for row in self._rows(f'SELECT {values} FROM "{table}" WHERE {where}'):
            yield dict(zip(columns, row, strict=True))

    def batches(self, table: str, columns: Mapping[str, str]) -> Iterator[dict[str, Numbers]]:
        """Yields integer columns as arrays. A column that the table lacks is left out."""
        present = self.columns(table)
        columns = {ours: theirs for ours, theirs in columns.items() if theirs in present}
        if not columns:
            return
        spans = self._rowid_spans(table)
        with ThreadPoolExecutor(4) as pool:
            while batch := list(islice(spans, _PIECES_A_BATCH)):
                pieces = list(
                    pool.map(lambda span: self._piece(table, list(columns.values()), span), batch)
                )
                arrays = (np.concatenate(each) for each in zip(*pieces, strict=True))
                yield dict(zip(columns, map(_with_nulls, arrays), strict=True))

    def texts(self, table: str, key: str, ids: Numbers) -> Texts:
        """Looks the ids up in the file's table of strings."""
        distinct, codes = np.unique(np.ma.filled(ids, -1), return_inverse=True)
        found: dict[int, object] = {}
        for start in range(0, len(distinct) if table in self.tables else 0, _ID_LOOKUP):
            wanted = ",".join(map(str, distinct[start : start + _ID_LOOKUP].tolist()))
            found.update(
                self._rows(f'SELECT "{key}", value FROM "{table}" WHERE "{key}" IN ({wanted})')
            )
        values = map(found.get, distinct.tolist())
        return Texts(codes, [each if isinstance(each, str) else None for each in values])

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(read_only_uri(self.path.resolve()), uri=True)
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("PRAGMA trusted_schema = OFF")
        # This lets a cut-off file open. It is still read-only.
        connection.execute("PRAGMA writable_schema = ON")
        return connection

    def _rows(self, sql: str, connection: sqlite3.Connection | None = None) -> Iterator[Any]:
        try:
            yield from (connection or self._connection).execute(sql)
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            self.is_damaged = True

    def _rowid_spans(self, table: str) -> Iterator[tuple[int, int]]:
        lowest = -(2**63)
        while lowest < 2**63:
            first = f'SELECT min(rowid) FROM "{table}" WHERE rowid >= {lowest}'
            (start,) = next(self._rows(first), (None,))
            if start is None or start < lowest:
                return
            lowest = start + _ROWS_A_PIECE
            yield start, min(lowest, 2**63) - 1

    def _piece(self, table: str, columns: list[str], span: tuple[int, int]) -> list[Numbers]:
        """Returns the columns of a span of rows.

        It fetches each column as one string of numbers. That is several times faster than a tuple
        for each row, and SQLite builds the string without the GIL.
        """
        rows = f'FROM "{table}" WHERE rowid BETWEEN {span[0]} AND {span[1]}'
        with closing(self._connect()) as connection:
            joined = ", ".join(f'group_concat("{name}")' for name in columns)
            for count, *texts in self._rows(f"SELECT count(*), {joined} {rows}", connection):
                quick = [_numbers_in(text, count) for text in texts]
                slow = [name for name, each in zip(columns, quick, strict=True) if each is None]
                others = iter(self._row_by_row(connection, slow, rows))
                return [next(others) if each is None else each for each in quick]
            return self._row_by_row(connection, columns, rows)  # as far as a damaged file allows

    def _row_by_row(
        self, connection: sqlite3.Connection, columns: list[str], rows: str
    ) -> list[Numbers]:
        if not columns:
            return []
        values = ", ".join(f'ifnull(CAST("{name}" AS INTEGER), {_NULL})' for name in columns)
        found = list(self._rows(f"SELECT {values} {rows}", connection))
        return list(np.array(found, np.int64).reshape(-1, len(columns)).T)


def read_only_uri(path: PurePath) -> str:
    """Returns the URI with which SQLite opens the file read-only.

    The host of a Windows share goes into the URI's path, since SQLite accepts no host in a URI.
    """
    place = path.as_uri().removeprefix("file:")
    return f"file:{place if place.startswith('///') else '//' + place}?mode=ro&immutable=1"


def _numbers_in(text: str | None, count: int) -> Numbers | None:
    """Parses a joined column. Returns None if only some values are NULL, or any is no integer."""
    if text is None:
        return np.full(count, _NULL)
    if not text.isascii() or text.encode().translate(None, b"0123456789,-"):
        return None
    try:
        values = np.fromstring(text, np.int64, sep=",")
    except ValueError:
        return None
    return values if len(values) == count else None


def _with_nulls(values: Numbers) -> Numbers:
    missing = (values <= _NULL) | (values >= -_NULL)
    return np.ma.MaskedArray(values, missing) if missing.any() else values
