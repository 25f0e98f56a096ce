"""A database that nvprof and the Visual Profiler's other readers open. It holds one process."""

import sqlite3
import struct
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from gputime.analyses.openacc import event_place
from gputime.analyses.samples import samples_in_windows
from gputime.analyses.source_lines import SourceMap
from gputime.analyses.untimed import kernels_to_draw
from gputime.cuda import ids
from gputime.cuda.calls import is_driver_call
from gputime.cuda.nvprof_metrics import EVENT, VALUE_FORMATS, find_nvprof_metric
from gputime.exporters.nvprof_schema import BLANKS, COLUMNS, VERSION
from gputime.importers.nvprof.database import DEVICE_COLUMNS, PROBLEMS_TABLE, WINDOWS_TABLE
from gputime.importers.shared import cupti_columns as cupti
from gputime.importers.shared.cupti_columns import PREFIX
from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile

Row = dict[str, Any]

_NO_ORIGIN_NS = 10**18  # to nvprof a time of 0 is a broken record
_CONTEXT = "coalesce(context, coalesce(device, 0) + 1)"


def write_nvprof(process: Profile, path: Path, problems: Sequence[Problem] = ()) -> None:
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA journal_mode = OFF")
        writer = _Writer(process, connection)
        writer.write()
        writer.write_own_tables(problems)


def first_contexts(process: Profile) -> dict[int, int | None]:
    """By device. nvprof names a context for each side of a copy, and we keep only the devices."""
    return {
        device: context
        for table in ("copies", "kernels")
        for device, context in process.rows(
            f"SELECT device, min(context) FROM {table} GROUP BY device"
        )
    }


class _Writer:
    def __init__(self, process: Profile, connection: sqlite3.Connection) -> None:
        ((self._number, only),) = process.processes.items()
        self._process = process
        self._pid = (only.state.pid or 0) & 0x7FFF_FFFF
        self._origin_ns = process.manifest.origin_unix_ns or _NO_ORIGIN_NS
        self._connection = connection
        self._strings = {"-- null --": 0}
        self._inserts: dict[str, str] = {}

    def write(self) -> None:
        run = self._connection.execute
        run("CREATE TABLE StringTable(_id_ INTEGER PRIMARY KEY AUTOINCREMENT, value TEXT UNIQUE)")
        run("CREATE TABLE Version(version INTEGER)")
        run("INSERT INTO Version VALUES (?)", [VERSION])
        for table, names in COLUMNS.items():
            columns = [f'"{name}"' for name in names.split()]
            run(
                f"CREATE TABLE {PREFIX}{table}(_id_ INTEGER PRIMARY KEY AUTOINCREMENT, {', '.join(columns)})"
            )
            self._inserts[table] = (
                f"INSERT INTO {PREFIX}{table} VALUES (NULL{', ?' * len(columns)})"
            )
        for part in (
            self._devices, self._kernels, self._copies, self._calls, self._markers, self._unified_memory,
            self._allocations, self._openacc, self._counters, self._gauges,
        ):  # fmt: skip
            for table, row in part():
                run(
                    self._inserts[table],
                    [self._stored(name, row.get(name)) for name in COLUMNS[table].split()],
                )
        self._connection.executemany(
            "INSERT INTO StringTable(value, _id_) VALUES (?, ?)", self._strings.items()
        )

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

    def _stored(self, column: str, value: Any) -> Any:
        if value is None:
            return BLANKS.get(column, 0)
        if isinstance(value, str):
            return self._strings.setdefault(value, len(self._strings))
        return (
            value + self._origin_ns
            if column in ("start", "end", "completed", "timestamp")
            else value
        )

    def _rows(self, sql: str, columns: Mapping[str, str] | None = None) -> Iterator[Row]:
        """Each with our columns, and with nvprof's names for those that `columns` maps."""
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
        for row in self._rows("FROM processes WHERE name NOT NULL"):
            yield "NAME", _named(cupti.PROCESS, row["name"], self._pid)

    def _kernels(self) -> Iterator[tuple[str, Row]]:
        """Counters hang on the serial table, where each kernel needs times. One that has none of its
        own gets stand-ins."""
        table = "KERNEL" if self._process.rows("FROM metrics LIMIT 1") else "CONCURRENT_KERNEL"
        stand_ins = {
            correlation: {"start": start_ns, "end": end_ns}
            for correlation, start_ns, end_ns in self._process.rows(
                f"SELECT correlation, start_ns, end_ns FROM {kernels_to_draw(self._process)} WHERE distorted"
            )
        }
        for row in self._work("kernels", cupti.KERNEL):
            row |= stand_ins.get(row["correlation"], {})
            yield table, row | {"name": row["symbol"] or row["name"], "completed": row["end"]}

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

    def _calls(self) -> Iterator[tuple[str, Row]]:
        for row in self._rows(
            "FROM calls WHERE NOT nested AND end_ns NOT NULL ORDER BY start_ns, correlation",
            cupti.CALL,
        ):
            if id := ids.nvprof_call_id(row["name"]):
                table = "DRIVER" if is_driver_call(row["name"]) else "RUNTIME"
                yield table, row | {"cbid": id, "threadId": _signed(row["thread"])}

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

    def _allocations(self) -> Iterator[tuple[str, Row]]:
        for row in self._rows(
            "FROM allocations ORDER BY start_ns", cupti.TIMES | {"device": "deviceId"}
        ):
            yield (
                "MEMORY",
                row | {"memoryKind": _number(ids.MEMORY_KINDS, row["memory"]), "name": None},
            )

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
