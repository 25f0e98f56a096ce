"""The SQL behind each table name."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence

from gputime.profile.database import literals, read_parquet
from gputime.profile.process import Process, TableFile
from gputime.profile.schema import GPU_WORK_TABLES, STORED_TABLES, TABLES
from gputime.units import file_name

VIEW_NAMES = (*TABLES, "gpu_work", "allocations", "tensors", "processes", "host_samples")
TABLES_BEHIND = {
    "gpu_work": tuple(GPU_WORK_TABLES.values()),
    "allocations": ("memory_events",),
    "tensors": ("tensor_events",),
}

# Whatever happens next at its address ends an allocation, since a free may fall between windows.
_ALLOCATIONS = """
    SELECT process, memory AS name, start_ns, lead(start_ns) OVER same_address AS end_ns,
           memory, device, address, bytes, correlation, pool_bytes
    FROM memory_events
    WINDOW same_address AS (PARTITION BY process, address ORDER BY start_ns, correlation)
    QUALIFY memory_events.name = 'allocate'
"""

_TENSORS = """
    SELECT process, start_ns, lead(start_ns) OVER same_address AS end_ns,
           device, address, bytes, stack, allocated_bytes
    FROM tensor_events
    WINDOW same_address AS (PARTITION BY process, address ORDER BY start_ns, is_free DESC)
    QUALIFY NOT is_free
"""

_PROCESS_COLUMNS = {
    "process": "INTEGER",
    "name": "VARCHAR",
    "host": "VARCHAR",
    "pid": "BIGINT",
    "parent_pid": "BIGINT",
    "rank": "BIGINT",
    "command": "VARCHAR",
    "start_ns": "BIGINT",
    "end_ns": "BIGINT",
    "ended": "BOOLEAN",
    "cupti": "VARCHAR",
}


def view_sql(name: str, processes: Mapping[int, Process]) -> str:
    if name == "processes":
        return _processes(processes)
    if name == "gpu_work":
        return _gpu_work()
    if name == "allocations":
        return _ALLOCATIONS
    if name == "tensors":
        return _TENSORS
    return _merged(name, _stored_rows(name, processes))


def _stored_rows(table: str, processes: Mapping[int, Process]) -> str:
    files = [
        (number, file) for number, each in processes.items() for file in each.files.get(table, ())
    ]
    return rows_of_files(table, files)


def rows_of_files(
    table: str, files: Sequence[tuple[int, TableFile]], numbered: bool = False
) -> str:
    """Returns SQL for the rows of these files, each of which is given with its process's number.

    With `numbered`, the column `file_number` holds the file's position in `files`. Files are read by
    as few scans as possible, since DuckDB keeps a file open for each scan of a query.
    """
    schema = STORED_TABLES[table].columns

    def select(process: str, file_number: str, stored: tuple[str, ...]) -> str:
        # A file from an earlier release lacks the columns that were added since.
        values = (
            f"""{f'"{name}"' if name in stored else "NULL"}::{kind} AS "{name}" """
            for name, kind in schema.items()
        )
        extra = f", {file_number}::INTEGER AS file_number" if numbered else ""
        return f"SELECT {process}::INTEGER AS process, {', '.join(values)}{extra}"

    by_columns = defaultdict(list)
    for place, (_, file) in enumerate(files):
        by_columns[tuple(name for name in schema if name in file.columns)].append(place)
    selects = [
        f"{select(_for_each_file([files[place][0] for place in places]), _for_each_file(places), stored)}"
        f" FROM {read_parquet(files[place][1].path for place in places)}"
        for stored, places in by_columns.items()
    ]
    return " UNION ALL ".join(selects) or f"{select('NULL', 'NULL', ())} WHERE false"


def _for_each_file(values: list[int]) -> str:
    """Returns SQL that gives each row of a scan the value at its file's position."""
    if len(set(values)) == 1:
        return str(values[0])
    return f"({values}[file_index::BIGINT + 1])"


def _merged(table: str, rows: str) -> str:
    key, columns = TABLES[table].key, TABLES[table].columns
    if not key:
        return rows
    order = "coalesce(named_ns, 0)" if "named_ns" in columns else "0"
    latest = (
        f'arg_max("{name}", {order}) AS "{name}"'
        for name in columns
        if name not in (*key, "named_ns")
    )
    return f"SELECT process, {', '.join((*key, *latest))} FROM ({rows}) GROUP BY ALL"


def _gpu_work() -> str:
    return " UNION ALL ".join(
        f"""SELECT process, '{kind}' AS kind, name, start_ns, end_ns, device, stream, correlation,
                   graph, {"bytes" if "bytes" in TABLES[table].columns else "NULL::BIGINT"} AS bytes
            FROM {table}"""
        for kind, table in GPU_WORK_TABLES.items()
    )


def _processes(processes: Mapping[int, Process]) -> str:
    rows: list[tuple[str | int | None, ...]] = []
    for number, process in processes.items():
        state = process.state
        name = file_name(state.command[0]) if state.command else None
        identity = (number, name, state.host, state.pid, state.parent_pid, state.rank)
        life = (state.start_ns, state.end_ns, state.ended)
        command = shlex.join(state.command) or None
        rows.append((*identity, command, *life, state.notes.get("cupti_path")))
    values = ", ".join(f"({literals(row)})" for row in rows or [(None,) * len(_PROCESS_COLUMNS)])
    columns = (
        f'try_cast(col{place} AS {kind}) AS "{name}"'
        for place, (name, kind) in enumerate(_PROCESS_COLUMNS.items())
    )
    return f"SELECT {', '.join(columns)} FROM (VALUES {values}) WHERE col0 IS NOT NULL"
