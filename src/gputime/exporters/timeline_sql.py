"""The queries that turn the events of one process into sorted slices, their labels and their flows."""

from typing import NamedTuple

from gputime.model.origin_table import OriginTable, origin_table
from gputime.model.stand_ins import kernels_to_draw
from gputime.profile.profile import Profile

# What a viewer shows of a slice, in this order.
DETAILS = (
    "device", "stream", "correlation", "context", "graph", "grid", "block", "registers",
    "shared_bytes", "replayed", "bytes", "direction", "source_memory", "destination_memory", "cause",
    "address", "faults", "access", "thread", "error", "domain", "file", "line", "function", "stack",
    "subject", "inputs", "source_line", "layer", "phase", "operator", "state",
)  # fmt: skip
# These differ from one slice to the next, so a label says only whether its slices have them.
VARYING_DETAILS = ("correlation", "bytes", "address")

_ON_STREAM = "device stream correlation graph"
_KERNELS = """
    SELECT 'kernel' AS kind, *,
           CASE WHEN grid_x IS NOT NULL THEN [grid_x, grid_y, grid_z] END AS grid,
           CASE WHEN block_x IS NOT NULL THEN [block_x, block_y, block_z] END AS block,
           static_shared_bytes + coalesce(dynamic_shared_bytes, 0) AS shared_bytes,
           if(distorted, true, NULL) AS replayed
    FROM {kernels}"""
_WINDOWS = """
    SELECT 'window' AS kind, 'Recording window' AS name, coalesce(start_ns, {first_ns}) AS start_ns, end_ns
    FROM windows"""


class _EventTable(NamedTuple):
    sql: str  # gives kind, name, start_ns, end_ns and the details
    details: str
    is_gpu_work: bool = False

    def label_columns(self) -> dict[str, str]:
        """Returns the SQL for each column of a label."""
        return {
            name: f"if(event.{name} IS NULL, NULL, true)"
            if name in VARYING_DETAILS
            else f"event.{name}"
            for name in ("kind", "name", *self.details.split())
        }


_TABLES = {
    "kernels": _EventTable(
        _KERNELS, f"{_ON_STREAM} context grid block registers shared_bytes replayed", True
    ),
    "copies": _EventTable(
        "SELECT 'copy' AS kind, * FROM copies",
        f"{_ON_STREAM} context bytes direction source_memory destination_memory cause address",
        True,
    ),
    "memsets": _EventTable("SELECT 'memset' AS kind, * FROM memsets", f"{_ON_STREAM} bytes", True),
    "graphs": _EventTable("SELECT 'graph' AS kind, * FROM graphs", _ON_STREAM, True),
    "page_faults": _EventTable(
        "SELECT 'fault' AS kind, * FROM page_faults", "device address faults access bytes"
    ),
    "ranges": _EventTable("FROM ranges", "thread domain inputs"),
    "openacc": _EventTable(
        "SELECT 'openacc' AS kind, * FROM openacc WHERE name NOT NULL",
        "thread file line function stack subject bytes",
    ),
    "windows": _EventTable(_WINDOWS, ""),
    # Last, so that a call lies inside a range that has the same start and end.
    "calls": _EventTable(
        "SELECT * REPLACE ('call' AS kind) FROM calls", "thread correlation error"
    ),
}


def _with_origins(table: _EventTable, origins: OriginTable) -> _EventTable:
    sql = f"""
        SELECT work.*, nullif(concat_ws(':', origin.file, origin.line), '') AS source_line, origin.layer,
               nullif(origin.phase, 'other') AS phase, origin.operator
        FROM (SELECT *, row_number() OVER () AS original_position FROM ({table.sql})) AS work
        {origins.joined_to("work")}
        ORDER BY original_position"""
    return table._replace(sql=sql, details=f"{table.details} source_line layer phase operator")


class SliceQueries:
    def __init__(self, process: Profile) -> None:
        state = process.only_process.state
        self._last_ns = state.end_ns or 0
        parts = {"kernels": kernels_to_draw(process), "first_ns": state.start_ns or 0}
        self._tables = {
            name: table._replace(sql=table.sql.format(**parts))
            for name, table in _TABLES.items()
            if process.has(name)
        }
        if process.has("frames"):
            origins = origin_table(process)
            self._tables |= {
                name: _with_origins(table, origins)
                for name, table in self._tables.items()
                if table.is_gpu_work
            }
        (number,) = process.processes
        if number in process.sampling.processes:
            sql = f"SELECT 'sample' AS kind, '' AS name, * FROM {process.sample_runs(number)}"
            self._tables["host_samples"] = _EventTable(sql, "thread stack state")
        self.is_empty = not self._tables

    def labels(self) -> str:
        """Returns a query for the distinct labels: `label` numbers them, and all DETAILS follow."""
        selects = [f"SELECT {', '.join(f'NULL AS {name}' for name in DETAILS)} WHERE false"]
        for source, table in enumerate(self._tables.values()):
            columns = ", ".join(f"{sql} AS {name}" for name, sql in table.label_columns().items())
            selects.append(
                f"SELECT DISTINCT {source} AS source, {columns} FROM ({table.sql}) AS event"
            )
        return (
            f"SELECT row_number() OVER () AS label, * FROM ({' UNION ALL BY NAME '.join(selects)})"
        )

    def slices(self, labels: str, shift_ns: int) -> str:
        """Returns a query for the slices, outer before inner. `labels` is the table of labels.

        A flow is an arrow from a call to the GPU work that it launched. The column `flow` has the
        id of the arrow into a piece of work, or of the first arrow out of a call, or 0 if there is
        none.
        """
        events = " UNION ALL ".join(
            self._labelled(source, name, labels) for source, name in enumerate(self._tables)
        )
        varying = ", ".join(f"coalesce({name}, 0) AS {name}" for name in VARYING_DETAILS)
        return f"""
            WITH events AS NOT MATERIALIZED ({events}), work AS MATERIALIZED (
                SELECT *, if(is_linked, row_number() OVER (
                    ORDER BY is_linked DESC NULLS LAST, correlation, start_ns, source, position), NULL) AS flow
                FROM (
                    SELECT events.*, launched_ns <= start_ns AS is_linked FROM events LEFT JOIN (
                        SELECT correlation, min(start_ns) AS launched_ns FROM calls
                        WHERE NOT nested AND correlation IN (SELECT correlation FROM events WHERE is_gpu_work)
                        GROUP BY correlation
                    ) USING (correlation) WHERE is_gpu_work)
            ), flows_out AS (
                SELECT correlation AS launch, min(flow) AS flow, count(*) AS flow_out_count
                FROM work WHERE is_linked GROUP BY correlation
            )
            SELECT label, start_ns + {shift_ns} AS start_ns,
                   coalesce(end_ns, greatest(start_ns, {self._last_ns})) + {shift_ns} AS end_ns, {varying},
                   coalesce(flow, 0) AS flow, coalesce(flow_out_count, 0) AS flow_out_count
            FROM (
                FROM work UNION ALL BY NAME FROM events LEFT JOIN flows_out USING (launch) WHERE NOT is_gpu_work
            ) AS slice
            ORDER BY slice.start_ns, slice.end_ns DESC NULLS FIRST, source, position"""

    def _labelled(self, source: int, name: str, labels: str) -> str:
        table = self._tables[name]
        columns = table.label_columns()
        varying = (
            f"{f'event.{each}' if each in columns else 'NULL::BIGINT'} AS {each}"
            for each in VARYING_DETAILS
        )
        launch = "if(nested, NULL, event.correlation)" if name == "calls" else "NULL::BIGINT"
        is_same = (f"{sql} IS NOT DISTINCT FROM known.{each}" for each, sql in columns.items())
        return f"""
            SELECT {source}::TINYINT AS source, position, label, start_ns, end_ns, {", ".join(varying)},
                   {table.is_gpu_work} AS is_gpu_work, {launch} AS launch
            FROM (SELECT *, row_number() OVER () AS position FROM ({table.sql}) WHERE start_ns NOT NULL) AS event
            JOIN (FROM {labels} WHERE source = {source}) AS known ON {" AND ".join(is_same)}"""
