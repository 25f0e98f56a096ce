"""Reads the databases of nvprof and the Visual Profiler, schemas 8 to 26. Each holds one process."""

import struct
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from gputime.cuda.ids import (
    ENVIRONMENT_GAUGES,
    FAULT_COUNTERS,
    MIGRATION_COUNTERS,
    OVERHEAD_NAMES,
    call_name,
)
from gputime.cuda.nvprof_metrics import UNITS, VALUE_FORMATS, nvprof_metrics_by_id
from gputime.importers.shared import cupti_columns as cupti
from gputime.importers.shared.batches import RecordBatches
from gputime.importers.shared.cupti_columns import PREFIX
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.sqlite_source import SqliteSource
from gputime.profile.columns import Columns, Numbers, Texts, take
from gputime.profile.cupti_enums import with_kinds_named
from gputime.symbols.demangle import demangle
from gputime.units import counted

# gputime adds these tables to its exports, so that an incomplete one is still known as such when it
# is read back. nvprof ignores them.
WINDOWS_TABLE, PROBLEMS_TABLE = "GputimeWindows", "GputimeProblems"
_FROM_HOST, _TO_HOST, _CPU_FAULT, _GPU_FAULT, _THRASHING, _THROTTLING = range(1, 7)
DEVICE_COLUMNS = {
    "device": "id",
    "name": "name",
    "uuid": "uuid",
    "compute_major": "computeCapabilityMajor",
    "compute_minor": "computeCapabilityMinor",
    "multiprocessors": "numMultiprocessors",
    "warps_per_sm": "maxWarpsPerMultiprocessor",
    "blocks_per_sm": "maxBlocksPerMultiprocessor",
    "registers_per_sm": "maxRegistersPerMultiprocessor",
    "shared_bytes_per_sm": "maxSharedMemoryPerMultiprocessor",
    "memory_bytes": "globalMemorySize",
    "bandwidth_bytes_per_s": "globalMemoryBandwidth",
    "l2_bytes": "l2CacheSize",
    "copy_engines": "numMemcpyEngines",
}


def is_nvprof_database(source: SqliteSource) -> bool:
    return "StringTable" in source.tables and any(name.startswith(PREFIX) for name in source.tables)


def import_nvprof_database(source: SqliteSource, sink: Sink) -> None:
    database = _Database(source, sink)
    database.read_gpu_work()
    database.read_unified_memory()
    database.read_allocations()
    database.read_openacc()
    database.read_metrics()
    database.read_gauges()
    database.read_calls()
    database.read_markers()
    database.read_names_and_devices()
    for window in source.records(WINDOWS_TABLE, cupti.TIMES):
        database.rows.add("windows", window)
    sink.source_was_incomplete(
        each["message"] for each in source.records(PROBLEMS_TABLE, {"message": "message"})
    )
    database.rows.finish()
    sink.epochs_ns.add(0)


class _Database:
    def __init__(self, source: SqliteSource, sink: Sink) -> None:
        self._source = source
        self._sink = sink
        self.rows = RecordBatches(sink, sink.new_process())
        strings = source.records("StringTable", {"id": "_id_", "text": "value"}, "_id_ > 0")
        self._strings = {
            each["id"]: each["text"] for each in strings if isinstance(each["text"], str)
        }

    def read_gpu_work(self) -> None:
        for table in ("KERNEL", "CONCURRENT_KERNEL", "CDP_KERNEL"):
            for rows in self._batches(table, cupti.KERNEL | {"name_id": "name"}, "name_id"):
                symbols = Texts.from_numbers(rows["name_id"], self._strings.get)
                self._add("kernels", {**rows, "symbol": symbols, "name": symbols.map(demangle)})
        for table in ("MEMCPY", "MEMCPY2"):
            for rows in self._batches(
                table, cupti.COPY | {"outer": "runtimeCorrelationId"}, "copy_kind"
            ):
                if "outer" in rows and "correlation" in rows:
                    rows["correlation"] = np.ma.where(
                        rows["outer"], rows["outer"], rows["correlation"]
                    )
                self._add("copies", with_kinds_named("copies", rows))
        for rows in self._batches("MEMSET", cupti.MEMSET | {"memory_kind": "memoryKind"}):
            self._add("memsets", with_kinds_named("memsets", rows))

    def read_unified_memory(self) -> None:
        names = {"counter_kind": "counterKind", "source": "srcId", "destination": "dstId"}
        columns = cupti.TIMES | names | {name: name for name in ("value", "address", "flags")}
        for rows in self._batches("UNIFIED_MEMORY_COUNTER", columns, *names, "value"):
            rows.setdefault("flags", np.zeros_like(rows["value"]))
            self._add("copies", _migrations(_of_kinds(rows, "counter_kind", MIGRATION_COUNTERS)))
            self._add("page_faults", _page_faults(_of_kinds(rows, "counter_kind", FAULT_COUNTERS)))

    def read_allocations(self) -> None:
        """Reads allocations and frees.

        Older schemas have one row for both, whose end is 0 if the memory was never freed.
        """
        columns = cupti.MEMORY_EVENT | {"memory_kind": "memoryKind"}
        events = self._batches("MEMORY2", columns | {"start_ns": "timestamp"}, "operation_kind")
        has_events = False
        for rows in events:
            has_events = True
            self._add("memory_events", with_kinds_named("memory_events", rows))
        for rows in () if has_events else self._batches("MEMORY", columns | cupti.TIMES):
            freed_ns = rows.pop("end_ns")
            ones = np.ones(len(freed_ns), np.int64)
            frees = rows | {"start_ns": freed_ns, "operation_kind": 2 * ones}
            for each in (
                rows | {"operation_kind": ones},
                take(frees, np.ma.filled(freed_ns, 0) > 0),
            ):
                self._add("memory_events", with_kinds_named("memory_events", each))

    def read_openacc(self) -> None:
        texts = partial(Texts.from_numbers, text_of=self._strings.get)
        for table in cupti.OPENACC_TABLES:
            for rows in self._batches(table, cupti.OPENACC | {"thread": "cuThreadId"}, "thread"):
                rows["thread"] = rows["thread"] & 0xFFFF_FFFF
                self._add("openacc", cupti.openacc_events(rows, texts))

    def read_metrics(self) -> None:
        known, unknown = nvprof_metrics_by_id(), set()
        columns = {"id": "id", "value": "value", "correlation": "correlationId"}
        for row in self._source.records(PREFIX + "METRIC", columns):
            if not (metric := known.get(row["id"])):
                unknown.add(row["id"])
            elif isinstance(row["value"], bytes) and len(row["value"]) == 8:
                (value,) = struct.unpack(VALUE_FORMATS[metric.kind], row["value"])
                named = {"name": metric.name, "unit": UNITS.get(metric.kind), "position": metric.id}
                self.rows.add(
                    "metrics", named | {"correlation": row["correlation"], "value": value}
                )
        for row in self._source.records(PREFIX + "EVENT", columns):
            if event := known.get(row["id"]):
                self.rows.add("metrics", {"name": event.name, "position": row.pop("id"), **row})
            else:
                unknown.add(row["id"])
        if unknown:
            self._sink.note(
                "unknown_counters",
                f"The import left out {counted(len(unknown), 'counter')} with an unknown id.",
            )

    def read_gauges(self) -> None:
        columns = {
            "start_ns": "timestamp",
            "device": "deviceId",
            "kind": "environmentKind",
            "data": "data",
        }
        for row in self._source.records(PREFIX + "ENVIRONMENT", columns):
            fields = ENVIRONMENT_GAUGES.get(row.pop("kind"), ())
            for (name, unit, factor), value in zip(
                fields, _object_ids(row.pop("data")), strict=False
            ):
                self.rows.add(
                    "samples", row | {"name": name, "unit": unit, "value": value / factor}
                )

    def read_calls(self) -> None:
        columns = cupti.CALL | {"id": "cbid", "pid": "processId", "thread": "threadId"}
        for table in ("RUNTIME", "DRIVER"):
            for rows in self._batches(table, columns, "id", "thread", "pid"):
                self._set_pid(int(np.ma.filled(rows["pid"], 0)[0]))
                names = Texts.from_numbers(rows["id"], partial(call_name, table == "RUNTIME"))
                # Thread ids are unsigned, and stored as signed.
                self._add("calls", {**rows, "name": names, "thread": rows["thread"] & 0xFFFF_FFFF})
        for rows in self._batches("OVERHEAD", cupti.TIMES | {"id": "overheadKind"}, "id"):
            rows = _of_kinds(rows, "id", OVERHEAD_NAMES)
            self._add("overheads", {**rows, "name": Texts.from_enum(rows["id"], OVERHEAD_NAMES)})

    def read_markers(self) -> None:
        """Pairs the start and end of each range, which are separate rows with the same id."""
        names = ("flags", "timestamp", "id", "objectId", "name", "domain")
        starts: dict[object, dict[str, Any]] = {}
        ends: dict[object, tuple[object, int]] = {}
        for marker in self._source.records(PREFIX + "MARKER", {name: name for name in names}):
            flags, time, id = marker["flags"], marker["timestamp"], marker["id"]
            pid, thread, _ = _object_ids(marker["objectId"])
            self._set_pid(pid)
            if not isinstance(flags, int):
                continue
            row = {"start_ns": time, "end_ns": None, "thread": thread, "kind": "push"}
            row |= {key: self._strings.get(marker[key]) for key in ("name", "domain")}
            if flags & cupti.INSTANT:
                self.rows.add("ranges", row | {"end_ns": time, "kind": "mark"})
            elif flags & cupti.START:
                starts[id] = row
            elif flags & cupti.END:
                ends[id] = time, thread
            if id in starts and id in ends:
                row, (end, end_thread) = starts.pop(id), ends.pop(id)
                kind = "push" if end_thread == row["thread"] else "start"
                self.rows.add("ranges", row | {"end_ns": end, "kind": kind})
        for row in starts.values():
            self.rows.add("ranges", row)

    def read_names_and_devices(self) -> None:
        columns = {name: name for name in ("objectKind", "objectId", "name")}
        for named in self._source.records(PREFIX + "NAME", columns):
            first, second, third = _object_ids(named["objectId"])
            name = self._strings.get(named["name"])
            if named["objectKind"] == cupti.THREAD:
                self.rows.add("threads", {"thread": second, "name": name})
            elif named["objectKind"] == cupti.DEVICE:
                self.rows.add("devices", {"device": first, "label": name})
            elif named["objectKind"] == cupti.STREAM:
                self.rows.add("streams", {"stream": third, "name": name})
        for device in self._source.records(PREFIX + "DEVICE", DEVICE_COLUMNS):
            device["name"] = self._strings.get(device["name"])
            device["uuid"] = cupti.gpu_uuid(device["uuid"])
            if isinstance(device["bandwidth_bytes_per_s"], int):
                device["bandwidth_bytes_per_s"] *= 1000
            self.rows.add("devices", device)

    def _batches(
        self, table: str, columns: dict[str, str], *required: str
    ) -> Iterator[dict[str, Numbers]]:
        return cupti.complete_batches(self._source, PREFIX + table, columns, required)

    def _add(self, table: str, columns: Columns) -> None:
        self._sink.add(self.rows.process, table, columns)

    def _set_pid(self, pid: int) -> None:
        if pid and self.rows.process.state.pid is None:
            self.rows.process.state = replace(self.rows.process.state, pid=pid)


def _of_kinds(rows: dict[str, Numbers], column: str, kinds: Iterable[int]) -> dict[str, Numbers]:
    chosen = np.isin(rows[column], list(kinds))
    return {name: values[chosen] for name, values in rows.items()}


def _migrations(rows: dict[str, Numbers]) -> Columns:
    to_host, from_host = (rows["counter_kind"] == kind for kind in (_TO_HOST, _FROM_HOST))
    ours = {
        "bytes": rows["value"],
        "cause_kind": rows["flags"],
        "device": np.ma.where(to_host, rows["source"], rows["destination"]),
        "source_device": np.ma.masked_where(from_host, rows["source"]),
        "destination_device": np.ma.masked_where(to_host, rows["destination"]),
    }
    return with_kinds_named("migrations", rows | ours)


def _page_faults(rows: dict[str, Numbers]) -> Columns:
    """Converts fault counters. A CPU fault has no end, and its value is an instruction's address."""
    kinds = rows["counter_kind"]
    on_gpu, on_cpu = kinds == _GPU_FAULT, kinds == _CPU_FAULT
    lasts = np.isin(kinds, (_GPU_FAULT, _THROTTLING))
    cpu_took_part = np.isin(kinds, (_THRASHING, _THROTTLING)) & (rows["flags"] & 1 == 1)
    sources = np.ma.filled(rows["source"], 0)
    first_of_mask = np.frexp(sources & -sources)[1] - 1
    devices = np.where(
        kinds == _THRASHING, first_of_mask, np.where(on_cpu | cpu_took_part, -1, sources)
    )
    ours = {
        "end_ns": np.ma.where(lasts, rows["end_ns"], rows["start_ns"]),
        "device": np.ma.masked_less(devices, 0),
        "on_cpu": on_cpu | cpu_took_part,
        "instruction": np.ma.masked_where(~on_cpu, rows["value"]),
        "faults": np.ma.masked_where(~on_gpu & ~on_cpu, np.ma.where(on_cpu, 1, rows["value"])),
        "bytes": np.ma.masked_where(lasts | on_cpu, rows["value"]),
        "access_kind": rows["flags"] * on_gpu,
    }
    return with_kinds_named("page_faults", rows | ours)


def _object_ids(blob: object) -> tuple[int, int, int]:
    """Unpacks an object id: a process and a thread, or a device, a context and a stream."""
    return struct.unpack_from("<III", (blob if isinstance(blob, bytes) else b"").ljust(12, b"\0"))
