"""Everything that has a place on the timeline, as SQL with the same columns."""

from gputime.profile.profile import Profile

TRACK = "process, kind, owner, stream, row"  # the owner is a device or a thread

_SHAPE = """
    'Grid: ' || grid_x || ' × ' || grid_y || ' × ' || grid_z,
    'Block: ' || block_x || ' × ' || block_y || ' × ' || block_z, 'Registers: ' || registers,
    'Shared memory: ' || nullif(static_shared_bytes + coalesce(dynamic_shared_bytes, 0), 0) || ' B',
    'Graph: ' || graph, if(distorted, 'Time: distorted by counters', NULL)"""
_ON_STREAM = {"owner": "device", "stream": "stream", "correlation": "correlation"}
_SOURCES = {
    "kernels": _ON_STREAM | {"kind": "'kernel'", "details": _SHAPE},
    "copies": _ON_STREAM | {
        "kind": "if(cause IS NULL, 'copy', 'migration')", "stream": "if(cause IS NULL, stream, NULL)",
        "details": "'From: ' || source_memory, 'To: ' || destination_memory, 'Cause: ' || cause",
        "bytes": "bytes",
    },
    "memsets": _ON_STREAM | {"kind": "'memset'", "bytes": "bytes"},
    "graphs": _ON_STREAM | {"kind": "'graph'"},
    "page_faults": {"kind": "'fault'", "owner": "device", "details": "'Faults: ' || faults"},
    "calls": {
        "kind": "'call'", "owner": "thread", "row": "nested::INTEGER", "correlation": "correlation",
        "details": "'Error: ' || error", "stack": "stack",
    },
    "placed_spans": {"kind": "kind", "owner": "thread", "row": "row", "details": "details"},
    "derived": {"kind": "kind", "owner": "owner", "row": "row", "details": "details"},
}  # fmt: skip
_ABSENT = {"row": "0", "details": "NULL"} | dict.fromkeys(
    ("stream", "correlation", "bytes", "stack"), "NULL::BIGINT"
)


class Events:
    def __init__(self, profile: Profile, derived_sql: str) -> None:
        self._derived_sql = derived_sql
        ends = (each.state.end_ns or 0 for each in profile.processes.values())
        self._end = f"coalesce(end_ns, greatest(start_ns, {max(ends, default=0)}))"  # of what hangs
        self._tables = [name for name in _SOURCES if name == "placed_spans" or profile.has(name)]
        self._place_spans(profile)

    def queries(self, condition: str = "true") -> list[str]:
        """Returns one query for each table of events, since grouping them separately is faster."""
        return [self._query(table, condition) for table in self._tables]

    def derived(self, condition: str) -> str:
        """Returns the query for the steps, layers and sampled stacks, which `queries` leaves out."""
        return self._query("derived", condition)

    def first_and_last_start(self) -> str:
        each = (
            f"SELECT min(start_ns) AS low, max(start_ns) AS high FROM {table}"
            for table in self._tables
        )
        return f"SELECT min(low), max(high) FROM ({' UNION ALL '.join(each)})"

    def _query(self, table: str, condition: str) -> str:
        columns = _ABSENT | _SOURCES[table]
        columns["details"] = f"concat_ws(chr(10), {columns['details']})"
        return f"""FROM (
            SELECT *, 1 AS count, end_ns - start_ns AS busy, end_ns - start_ns AS longest FROM (
                SELECT process, name, start_ns, {self._end} AS end_ns,
                       {", ".join(f"{value} AS {name}" for name, value in columns.items())}
                FROM {self._derived_sql if table == "derived" else table} WHERE start_ns NOT NULL)
            ) WHERE {condition}"""

    def _place_spans(self, profile: Profile) -> None:
        """Gives each range and OpenACC event a row in its lane, in the new table `placed_spans`.

        The row is the number of spans of the same kind that are open on the thread when it starts.
        """
        profile.rows(
            f"""
            CREATE OR REPLACE TABLE placed_spans AS
            WITH spans AS MATERIALIZED (SELECT row_number() OVER () AS id, * FROM (
                SELECT process, CASE WHEN kind IN ('mark', 'python') THEN kind WHEN kind = 'start' THEN 'async'
                                     ELSE 'range' END AS kind,
                       thread, name, start_ns, {self._end} AS end_ns,
                       concat_ws(chr(10), 'Domain: ' || domain, 'Inputs: ' || nullif(inputs, '')) AS details
                FROM ranges
                UNION ALL SELECT process, 'openacc', thread, concat(name, ' ' || subject), start_ns, {self._end},
                                 'Line: ' || file || ':' || line
                FROM openacc WHERE name NOT NULL) WHERE start_ns NOT NULL
            ), edges AS (
                SELECT id, process, kind, thread, start_ns AS time_ns, 1 AS step, end_ns FROM spans
                UNION ALL SELECT id, process, kind, thread, greatest(end_ns, start_ns + 1), -1, end_ns FROM spans
            ), depths AS (
                SELECT id, step, sum(step) OVER (
                    PARTITION BY process, kind, thread ORDER BY time_ns, step, end_ns DESC, id
                    ROWS UNBOUNDED PRECEDING) AS open
                FROM edges
            )
            SELECT spans.*, if(kind = 'mark', 0, least(open, 64) - 1)::INTEGER AS row
            FROM spans JOIN depths USING (id) WHERE step = 1 ORDER BY start_ns
            """
        )
