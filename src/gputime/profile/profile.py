"""An open profile: its facts, and SQL over its tables."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import duckdb

from gputime.errors import GputimeError
from gputime.profile.columns import Numbers
from gputime.profile.database import Connection
from gputime.profile.failures import explain_failure, lack_of_resources
from gputime.profile.metadata import Invocation, Manifest, RecordingOptions
from gputime.profile.process import Process, TableFile
from gputime.profile.sampling import Sampling
from gputime.profile.views import TABLES_BEHIND, VIEW_NAMES, rows_of_files, view_sql

_BATCH_ROWS = 10_000


@dataclass(frozen=True)
class Result:
    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Profile:
    name: str  # as the user gave it
    manifest: Manifest
    invocations: Sequence[Invocation]
    processes: Mapping[int, Process]
    database: Connection
    damage: Sequence[str] = ()
    # For each table, the conditions that a row must meet to be seen.
    conditions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Tables that are worked out when a query first names them. Each function returns a query.
    added_views: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    sampling: Sampling = field(default_factory=Sampling)
    has_all_processes: bool = True  # and so also those that have only samples

    @cached_property
    def remembered(self) -> dict[object, Any]:
        """A place for results that are worked out from this profile, and should go when it does."""
        return {}

    @property
    def options(self) -> RecordingOptions:
        return self.invocations[0].options if self.invocations else RecordingOptions()

    @property
    def is_windowed(self) -> bool:
        return self.options.has_window or self.has("windows")

    @property
    def only_process(self) -> Process:
        """Returns the process of a profile that has just one, as those from each_process() do."""
        (only,) = self.processes.values()
        return only

    @property
    def sampled_numbers(self) -> list[int]:
        return [
            each
            for each in self.sampling.processes
            if self.has_all_processes or each in self.processes
        ]

    def row_count(self, table: str) -> int:
        """Counts the rows that are stored, whether or not they are selected."""
        tables = TABLES_BEHIND.get(table, [table])
        return sum(self._row_counts[name] for name in tables)

    @cached_property
    def _row_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for process in self.processes.values():
            counts.update({table: process.row_count(table) for table in process.files})
        return counts

    def has(self, table: str) -> bool:
        return self.row_count(table) > 0

    def of_processes(self, numbers: Iterable[int]) -> "Profile":
        processes = {number: self.processes[number] for number in numbers}
        if len(processes) == len(self.processes):
            return self
        return replace(self, processes=processes, has_all_processes=False)

    def with_sampled_processes(self) -> "Profile":
        """Returns the profile with a process, empty but for its samples, for each that has no collector's log."""
        sampled = {
            each: Process(self.sampling.processes[each].state, {}, ())
            for each in self.sampled_numbers
        }
        return replace(self, processes=dict(sorted({**sampled, **self.processes}.items())))

    def sample_runs(self, process: int) -> str:
        """Returns SQL for a process's selected samples, with one row for equal ones in a row."""
        rows = self.sampling.rows("sample_runs", [process])
        return f"(FROM ({rows}) AS this WHERE count > 0 AND {self._condition('host_samples')})"

    def each_process(self) -> Iterator[tuple[int, "Profile"]]:
        return ((number, self.of_processes([number])) for number in self.processes)

    def where(self, condition: str, *tables: str) -> "Profile":
        added = {table: (*self.conditions.get(table, ()), condition) for table in tables}
        return replace(self, conditions={**self.conditions, **added})

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._explaining_failures():
            return self._execute(sql).fetchall()

    def row(self, sql: str) -> tuple[Any, ...]:
        (row,) = self.rows(sql)
        return row

    def arrays(self, sql: str) -> dict[str, Numbers]:
        with self._explaining_failures():
            return dict(self._execute(sql).fetchnumpy())

    def insert(self, table: str, columns: Mapping[str, Numbers]) -> None:
        cursor = self._session[0]
        with self._explaining_failures():
            cursor.register("new_rows", {name: each.copy() for name, each in columns.items()})
            cursor.execute(f"INSERT INTO {table} BY NAME FROM new_rows")
            cursor.unregister("new_rows")

    def collected(self, table: str) -> str:
        """Returns SQL for a table's selected rows, without those that the sampler adds to its view."""
        return f"(FROM ({view_sql(table, self.processes)}) AS this WHERE {self._condition(table)})"

    def sql_for_files(self, table: str, files: Sequence[tuple[int, TableFile]]) -> str:
        """Returns SQL for the selected rows of only these files, with their `file_number`."""
        return f"(FROM ({rows_of_files(table, files, numbered=True)}) AS this WHERE {self._condition(table)})"

    def file_arrays(self, sql: str) -> dict[str, Numbers]:
        """Like `arrays`, for SQL that names its files itself and so needs no view."""
        with self._explaining_failures():
            return dict(self._session[0].execute(sql).fetchnumpy())

    def file_rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._explaining_failures():
            return self._session[0].execute(sql).fetchall()

    def relation(self, sql: str) -> duckdb.DuckDBPyRelation:
        self._create_views_for(sql)
        return self._session[0].sql(sql)

    def stream(self, sql: str) -> Result:
        """Returns rows as they come, on a cursor of their own so that other queries can run meanwhile."""
        with self._explaining_failures():
            result = self._stream(sql)

        def rows() -> Iterator[Sequence[Any]]:
            with self._explaining_failures():
                yield from result.rows

        return Result(result.columns, rows())

    def _stream(self, sql: str) -> Result:
        cursor = replace(self)._execute(sql)
        batches = iter(lambda: cursor.fetchmany(_BATCH_ROWS), [])
        names = [column[0] for column in cursor.description]
        return Result(names, (row for batch in batches for row in batch))

    def query(self, sql: str) -> Result:
        """Runs a user's SQL, which must be one SELECT: COPY TO could overwrite the profile."""
        names = ", ".join((*VIEW_NAMES, *self.added_views))
        fix = f"The tables are {names}. `DESCRIBE kernels` lists a table's columns."
        try:
            statements = self.database.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise GputimeError("A query must be exactly one SELECT statement.", fix)
            result = self._stream(sql)
        except duckdb.Error as error:
            raise lack_of_resources(error, self.name) or GputimeError(f"{error}\n", fix) from None

        def rows() -> Iterator[Sequence[Any]]:
            try:
                yield from result.rows
            except duckdb.Error as error:
                raise lack_of_resources(error, self.name) or GputimeError(
                    f"{error}\n", "Correct the query."
                ) from None

        return Result(result.columns, rows())

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise explain_failure(error, self.name) from error

    @cached_property
    def _threads(self) -> threading.local:
        return threading.local()

    @property
    def _session(self) -> tuple[Connection, set[str]]:
        """Returns this thread's cursor, and the names of the views that it has created."""
        session: tuple[Connection, set[str]] | None = getattr(self._threads, "session", None)
        if session is None:
            session = self._threads.session = self.database.cursor(), set()
        return session

    def _execute(self, sql: str) -> Connection:
        self._create_views_for(sql)
        return self._session[0].execute(sql)

    def _create_views_for(self, sql: str) -> None:
        """Creates only the views that the query names, since each costs a look at its files."""
        cursor, views = self._session
        words = set(re.findall(r"\w+", sql.lower()))
        lists_tables = words & {"show", "information_schema", "duckdb_views", "duckdb_columns"}
        for name in VIEW_NAMES:
            if name in views or not (lists_tables or name in words):
                continue
            views.add(name)
            self._create_views_for(" ".join(TABLES_BEHIND.get(name, ())))
            cursor.execute(
                f"CREATE TEMP VIEW {name} AS"
                f" SELECT * FROM ({self._view_sql(name)}) AS this WHERE {self._condition(name)}"
            )
        for name, query in self.added_views.items():
            if name not in views and (lists_tables or name in words):
                views.add(name)
                self._execute(f"CREATE TEMP VIEW {name} AS {query()}")

    def _view_sql(self, name: str) -> str:
        if name == "host_samples":
            return self.sampling.host_samples(self.sampled_numbers)
        if name == "frames" and self.sampled_numbers:
            sampled_frames = self.sampling.frames(self.sampled_numbers)
            return f"({view_sql(name, self.processes)}) UNION ALL BY NAME ({sampled_frames})"
        if name == "processes":
            return view_sql(name, self.with_sampled_processes().processes)
        return view_sql(name, self.processes)

    def _condition(self, table: str) -> str:
        return " AND ".join(f"({each})" for each in self.conditions.get(table, ["true"]))
