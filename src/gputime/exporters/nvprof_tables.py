"""Creates nvprof's tables in an SQLite database and inserts rows, one by one or as columns."""

import sqlite3
from collections.abc import Mapping
from typing import Any

import numpy as np

from gputime.exporters.nvprof_schema import BLANKS, COLUMNS, VERSION
from gputime.importers.shared.cupti_columns import PREFIX
from gputime.profile.columns import Column, Numbers, Texts

_NAMES = {table: names.split() for table, names in COLUMNS.items()}
_TIMES = frozenset(("start", "end", "completed", "timestamp"))
_MOST_PARAMETERS = 999  # in one statement, in any version of SQLite


class NvprofTables:
    """Stores values as nvprof does: text as an id, a time from `origin_ns`, and NULL as a blank."""

    def __init__(self, connection: sqlite3.Connection, origin_ns: int) -> None:
        self._connection = connection
        self._origin_ns = origin_ns
        self._string_ids = {"-- null --": 0}
        run = connection.execute
        run("CREATE TABLE StringTable(_id_ INTEGER PRIMARY KEY AUTOINCREMENT, value TEXT UNIQUE)")
        run("CREATE TABLE Version(version INTEGER)")
        run("INSERT INTO Version VALUES (?)", [VERSION])
        for table, names in _NAMES.items():
            columns = ", ".join(f'"{name}"' for name in names)
            run(f"CREATE TABLE {PREFIX}{table}(_id_ INTEGER PRIMARY KEY AUTOINCREMENT, {columns})")

    def add_row(self, table: str, row: Mapping[str, Any]) -> None:
        values = [self._stored(name, row.get(name)) for name in _NAMES[table]]
        self._connection.execute(
            f"INSERT INTO {PREFIX}{table} VALUES (NULL{', ?' * len(values)})", values
        )

    def add_columns(self, table: str, columns: Mapping[str, Column]) -> None:
        """Inserts many rows with each statement, which is several times as fast as `add_row`."""
        given = {
            name: self._stored_column(name, columns[name])
            for name in _NAMES[table]
            if name in columns
        }
        cells = ("?" if name in given else _blank_sql(name) for name in _NAMES[table])
        row = f"(NULL, {', '.join(cells)})"
        values = np.column_stack(list(given.values()))
        size = _MOST_PARAMETERS // len(given)
        whole, rest = np.split(values, [len(values) // size * size])
        for rows, count in ((whole, size), (rest, 1)):
            self._connection.executemany(
                f"INSERT INTO {PREFIX}{table} VALUES {', '.join([row] * count)}",
                rows.reshape(-1, count * len(given)).tolist(),
            )

    def finish(self) -> None:
        self._connection.executemany(
            "INSERT INTO StringTable(value, _id_) VALUES (?, ?)", self._string_ids.items()
        )

    def _stored(self, column: str, value: Any) -> Any:
        if value is None:
            return BLANKS.get(column, 0)
        if isinstance(value, str):
            return self._string_ids.setdefault(value, len(self._string_ids))
        return value + self._origin_ns if column in _TIMES else value

    def _stored_column(self, name: str, column: Column) -> Numbers:
        if isinstance(column, Texts):
            return np.array([self._stored(name, each) for each in column.values])[column.codes]
        return np.ma.filled(column.astype(np.int64) + self._origin_ns * (name in _TIMES), 0)


def _blank_sql(column: str) -> str:
    return f"x'{BLANKS[column].hex()}'" if column in BLANKS else "0"
