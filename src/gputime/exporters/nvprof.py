"""Writes one process as an nvprof database, which nvprof and the Visual Profiler can open."""

import sqlite3
import struct
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gputime.analyses.counters.samples import samples_in_windows
from gputime.analyses.totals.openacc import event_place
from gputime.cuda import ids
from gputime.cuda.calls import is_driver_call
from gputime.cuda.nvprof_metrics import EVENT, VALUE_FORMATS, find_nvprof_metric
from gputime.exporters.batches import as_texts, batches
from gputime.exporters.nvprof_tables import NvprofTables
from gputime.importers.nvprof.database import DEVICE_COLUMNS, PROBLEMS_TABLE, WINDOWS_TABLE
from gputime.importers.shared import cupti_columns as cupti
from gputime.model.source_lines import SourceMap
from gputime.model.stand_ins import kernels_to_draw
from gputime.profile.columns import Column
from gputime.profile.database import literal, literals
from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile

Row = dict[str, Any]

_NO_ORIGIN_NS = 10**18  # nvprof treats a record with a time of 0 as broken
_CONTEXT = "coalesce(context, coalesce(device, 0) + 1)"


def write_nvprof(process: Profile, path: Path, problems: Sequence[Problem] = ()) -> None:
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA journal_mode = OFF")
        writer = _DatabaseWriter(process, connection)
        writer.write()
        writer.write_own_tables(problems)


def first_contexts(process: Profile) -> dict[int, int | None]:
    """Returns each device's first context.

    nvprof names a context for each side of a copy, but a profile stores only the two devices.
    """
    return {
        device: context
        for table in ("copies", "kernels")
        for device, context in process.rows(
            f"SELECT device, min(context) FROM {table} GROUP BY device"
        )
    }


class _DatabaseWriter:
    def __init__(self, process: Profile, connection: sqlite3.Connection) -> None:
        ((self._number, only),) = process.processes.items()
        self._process = process
        self._pid = (only.state.pid or 0) & 0x7FFF_FFFF
        self._origin_ns = process.manifest.origin_unix_ns or _NO_ORIGIN_NS
        self._connection = connection
        self._tables = NvprofTables(connection, self._origin_ns)

    def write(self) -> None:
        self._add_rows(self._devices())
        self._add_kernels()
        self._add_rows(self._copies())
        self._add_calls()
        self._add_rows(self._markers(), self._unified_memory())
        self._add_allocations()
        self._add_rows(self._openacc(), self._counters(), self._gauges())
        self._tables.finish()

    def write_own_tables(self, problems: Sequence[Problem]) -> None:
        state = self._process.only_process.state
        windows = self._process.rows(
            f"""SELECT coalesce(start_ns, {state.start_ns or 0}) + {self._origin_ns},
                       coalesce(end_ns, {state.end_ns or 0}) + {self._origin_ns} FROM windows"""
        )
        messages = [(each.message,) for each in problems]
        self._connection.execute(f'CREATE TABLE {WINDOWS_TABLE}(start, "end")')
        self._connection.executemany(f"INSERT INTO {WINDOWS_TABLE} VALUES (?, ?)", windows)
        self._connection.execute(f"CREATE TABLE {PROBLEMS_TABLE}(message)")
        self._connection.executemany(f"INSERT INTO {PROBLEMS_TABLE} VALUES (?)", messages)

    def _add_rows(self, *parts: Iterator[tuple[str, Row]]) -> None:
        for table, row in chain(*parts):
            self._tables.add_row(table, row)

    def _rows(self, sql: str, columns: Mapping[str, str] | None = None) -> Iterator[Row]:
        """Yields a query's rows. `columns` maps our column names to nvprof's, and a row has both."""
        result = self._process.stream(sql)
        for values in result.rows:
            row = dict(zip(result.columns, values, strict=True))
            yield (
                row
                | {theirs: row.get(ours) for ours, theirs in (columns or {}).items()}
                | {"processId": self._pid}
            )

    def _work(self, table: str, columns: Mapping[str, str], where: str = "true") -> Iterator[Row]:
        sql = f"SELECT * REPLACE ({_CONTEXT} AS context) FROM {table} WHERE {where} ORDER BY start_ns, correlation"
        return self._rows(sql, columns)

    def _devices(self) -> Iterator[tuple[str, Row]]:
        used = "(SELECT DISTINCT coalesce(device, 0) AS device FROM gpu_work)"
        for row in self._rows(
            f"FROM devices FULL JOIN {used} USING (device) ORDER BY device", DEVICE_COLUMNS
        ):
            row |= {
                "name": row["name"] or "GPU",
                "uuid": _uuid_bytes(row["uuid"]),
                "isCudaVisible": 1,
            }
            yield (
                "DEVICE",
                row | {"globalMemoryBandwidth": (row["bandwidth_bytes_per_s"] or 0) // 1000},
            )
            if row["label"]:
                yield "NAME", _named(cupti.DEVICE, row["label"], row["device"])
        places = " UNION ".join(
            f"SELECT coalesce(device, 0) AS device, {_CONTEXT} AS context, stream FROM {table} WHERE stream NOT NULL"
            for table in ("kernels", "copies", "memsets")
        )
        for row in self._rows(
            f"SELECT DISTINCT device AS deviceId, context AS contextId FROM ({places}) ORDER BY ALL"
        ):
            yield "CONTEXT", row | {"computeApiKind": 1, "nullStreamId": 7}
        for row in self._rows(f"FROM ({places}) JOIN streams USING (stream) WHERE name NOT NULL"):
            yield (
                "NAME",
                _named(cupti.STREAM, row["name"], row["device"], row["context"], row["stream"]),
            )
        for row in self._rows("FROM threads WHERE name NOT NULL"):
            yield "NAME", _named(cupti.THREAD, row["name"], self._pid, row["thread"])
        for row in self._rows(f"FROM {self._process.collected('processes')} WHERE name NOT NULL"):
            yield "NAME", _named(cupti.PROCESS, row["name"], self._pid)

    def _add_kernels(self) -> None:
        """Writes the kernels, to nvprof's table of serial kernels if the process has counters.

        nvprof finds counters only for the kernels in that table, and needs times for each. So a
        kernel that was replayed for counters gets estimated times.
        """
        table = "KERNEL" if self._process.rows("FROM metrics LIMIT 1") else "CONCURRENT_KERNEL"
        sql = f"""
            SELECT {_renamed(cupti.KERNEL)}, end_ns AS completed, coalesce(nullif(symbol, ''), name) AS name
            FROM (
                SELECT kernels.* REPLACE (
                    {_CONTEXT} AS context, if(is_estimated, estimated_start_ns, start_ns) AS start_ns,
                    if(is_estimated, estimated_end_ns, end_ns) AS end_ns), start_ns AS recorded_ns
                FROM kernels LEFT JOIN (
                    SELECT DISTINCT ON (correlation) correlation AS launch, true AS is_estimated,
                           start_ns AS estimated_start_ns, end_ns AS estimated_end_ns
                    FROM {kernels_to_draw(self._process)} WHERE distorted
                ) ON correlation = launch)
            ORDER BY recorded_ns, correlation"""
        for batch in batches(self._process, sql):
            columns: dict[str, Column] = {**batch, "name": as_texts(batch["name"])}
            self._tables.add_columns(table, columns)

    def _copies(self) -> Iterator[tuple[str, Row]]:
        contexts = first_contexts(self._process)
        for row in self._work("copies", cupti.COPY, "cause IS NULL"):
            row["copyKind"] = _number(ids.COPY_DIRECTIONS, row["direction"])
            for side, ours in (("src", "source"), ("dst", "destination")):
                device = row[f"{ours}_device"] or 0
                row[f"{side}Kind"] = _number(ids.MEMORY_KINDS, row[f"{ours}_memory"])
                row[f"{side}ContextId"] = contexts.get(device) or device + 1
            yield "MEMCPY2" if row["direction"] == "PtoP" else "MEMCPY", row
        for row in self._work("memsets", cupti.MEMSET):
            yield "MEMSET", row | {"memoryKind": _number(ids.MEMORY_KINDS, row["memory"])}

    def _add_calls(self) -> None:
        """Leaves out the CUDA functions that are newer than the last nvprof."""
        names = [name for (name,) in self._process.rows("SELECT DISTINCT name FROM calls")]
        for table, is_driver in (("DRIVER", True), ("RUNTIME", False)):
            known = [
                f"({literals([name, id])})"
                for name in names
                if is_driver_call(name) == is_driver and (id := ids.nvprof_call_id(name))
            ]
            if not known:
                continue
            sql = f"""
                SELECT {_renamed(cupti.CALL)}, cbid, {self._pid} AS processId, coalesce(thread, 0) AS threadId
                FROM calls JOIN (VALUES {", ".join(known)}) AS known(name, cbid) USING (name)
                WHERE NOT nested AND end_ns NOT NULL ORDER BY start_ns, correlation"""
            for batch in batches(self._process, sql):
                self._tables.add_columns(
                    table, batch | {"threadId": batch["threadId"].astype(np.int32)}
                )

    def _markers(self) -> Iterator[tuple[str, Row]]:
        ranges = "FROM ranges WHERE kind <> 'python' AND start_ns NOT NULL ORDER BY start_ns, end_ns DESC"
        for id, row in enumerate(self._rows(ranges), 1):
            row |= _named(cupti.THREAD, row["name"], self._pid, row["thread"]) | {"id": id}
            flags = cupti.INSTANT if row["kind"] == "mark" else cupti.START
            yield "MARKER", row | {"flags": flags, "timestamp": row["start_ns"]}
            if row["kind"] != "mark" and row["end_ns"] is not None:
                yield "MARKER", row | {"flags": cupti.END, "timestamp": row["end_ns"], "name": None}

    def _unified_memory(self) -> Iterator[tuple[str, Row]]:
        for row in self._rows("FROM copies WHERE cause NOT NULL AND end_ns NOT NULL", cupti.TIMES):
            source, target = (
                row[side] if row[side] is not None else row["device"]
                for side in ("source_device", "destination_device")
            )
            row |= {
                "counterKind": _number(ids.MIGRATION_COUNTERS, row["direction"]),
                "srcId": source,
                "dstId": target,
            }
            yield (
                "UNIFIED_MEMORY_COUNTER",
                row | {"value": row["bytes"], "flags": _number(ids.MIGRATION_CAUSES, row["cause"])},
            )
        for row in self._rows(
            "FROM page_faults WHERE start_ns NOT NULL AND name NOT NULL", cupti.TIMES
        ):
            name, device = row["name"], row["device"]
            value = {"CPU page fault": row["instruction"], "GPU page fault": row["faults"]}.get(
                name, row["bytes"]
            )
            row |= {"counterKind": _number(ids.FAULT_COUNTERS, name), "value": value}
            if row["end"] == row["start"]:  # which nvprof would call invalid
                row["end"] = None
            row["srcId"] = 1 << device if name == "thrashing" and device is not None else device
            row["flags"] = _number(ids.FAULT_ACCESSES, row["access"]) or int(
                bool(row["on_cpu"]) and name != "CPU page fault"
            )
            yield "UNIFIED_MEMORY_COUNTER", row

    def _add_allocations(self) -> None:
        kinds = (
            f"WHEN {literal(name)} THEN {_number(ids.MEMORY_KINDS, name)}"
            for name in ids.MEMORY_KINDS
            if name
        )
        sql = f"""
            SELECT {_renamed(cupti.TIMES)}, address, bytes, device AS deviceId, {self._pid} AS processId,
                   CASE memory {" ".join(kinds)} ELSE {_number(ids.MEMORY_KINDS, None)} END AS memoryKind
            FROM allocations ORDER BY start_ns"""
        for batch in batches(self._process, sql):
            self._tables.add_columns("MEMORY", batch)

    def _openacc(self) -> Iterator[tuple[str, Row]]:
        sources = SourceMap(self._process)
        events = (
            "FROM openacc WHERE end_ns NOT NULL AND name NOT NULL ORDER BY start_ns, end_ns DESC"
        )
        for row in self._rows(events, cupti.OPENACC):
            place = event_place(
                sources, self._number, *(row[key] for key in ("file", "line", "function", "stack"))
            )
            row |= (
                {"srcFile": place.file, "lineNo": place.line, "funcName": place.function}
                if place
                else {}
            )
            row |= {"eventKind": _number(ids.OPENACC_EVENTS, row["name"]), "cuProcessId": self._pid}
            row |= {
                "parentConstruct": _number(ids.OPENACC_CONSTRUCTS, row["construct"]),
                "cuThreadId": _signed(row["thread"]),
            }
            kind = (
                "LAUNCH"
                if row["name"] == "enqueue_launch"
                else "OTHER"
                if row["bytes"] is None
                else "DATA"
            )
            yield f"OPENACC_{kind}", row | {"varName": row["subject"], "kernelName": row["subject"]}

    def _counters(self) -> Iterator[tuple[str, Row]]:
        for row in self._rows(
            "FROM metrics WHERE value NOT NULL", {"correlation": "correlationId"}
        ):
            metric = find_nvprof_metric(row["name"], row["position"])
            if metric and metric.name.startswith(EVENT):
                yield "EVENT", row | {"id": metric.id, "value": int(row["value"])}
            elif metric:
                value = (
                    row["value"]
                    if metric.kind in ("real", "percent")
                    else max(0, int(row["value"]) or (row["value"] > 0))
                )
                yield (
                    "METRIC",
                    row
                    | {"id": metric.id, "value": struct.pack(VALUE_FORMATS[metric.kind], value)},
                )

    def _gauges(self) -> Iterator[tuple[str, Row]]:
        for row in self._rows(
            f"""SELECT start_ns AS timestamp, device AS deviceId, list((name, value)) AS gauges
                FROM {samples_in_windows(self._process)}
                WHERE value NOT NULL AND start_ns NOT NULL GROUP BY ALL ORDER BY ALL"""
        ):
            gauges = dict(row["gauges"])
            for kind, fields in ids.ENVIRONMENT_GAUGES.items():
                if fields[0][0] in gauges:
                    values = [round(gauges.get(name, 0) * factor) for name, _, factor in fields]
                    data = struct.pack("<5I", *values, *[0] * (5 - len(values)))
                    yield "ENVIRONMENT", row | {"environmentKind": kind, "data": data}


def _renamed(columns: Mapping[str, str]) -> str:
    """Returns SQL that selects our columns under nvprof's names."""
    return ", ".join(f'{ours} AS "{theirs}"' for ours, theirs in columns.items())


def _number(names: Sequence[str | None] | Mapping[int, str], name: str | None) -> int:
    numbered = names.items() if isinstance(names, Mapping) else enumerate(names)
    return next((number for number, each in numbered if each == name), 0)


def _signed(thread: int | None) -> int:
    return ((thread or 0) + 2**31) % 2**32 - 2**31


def _named(kind: int, name: str, *object_ids: int | None) -> Row:
    three = [(each or 0) & 0xFFFF_FFFF for each in (*object_ids, 0, 0)[:3]]
    return {"objectKind": kind, "objectId": struct.pack("<III", *three), "name": name}


def _uuid_bytes(text: str | None) -> bytes | None:
    try:
        return uuid.UUID((text or "").removeprefix("GPU-")).bytes
    except ValueError:
        return None
