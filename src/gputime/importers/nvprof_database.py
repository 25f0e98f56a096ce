"""The databases of nvprof and the Visual Profiler, schemas 8 to 26. Each holds one process."""

import struct
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from gputime.cuda.ids import COPY_DIRECTIONS, MEMORY_KINDS, OVERHEAD_NAMES, call_name
from gputime.importers import cupti_columns as cupti
from gputime.importers.batches import RecordBatches
from gputime.importers.context import Import
from gputime.importers.cupti_columns import PREFIX
from gputime.importers.sqlite_source import SqliteSource
from gputime.profile.columns import Columns, Numbers, Texts
from gputime.symbols.demangle import demangle

_INSTANT, _START, _END = 1, 2, 4
_OBJECT_THREAD, _OBJECT_DEVICE, _OBJECT_STREAM = 2, 3, 5
_DEVICE = {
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


def import_nvprof_database(source: SqliteSource, job: Import) -> None:
    database = _Database(source, job)
    database.read_gpu_work()
    database.read_calls()
    database.read_markers()
    database.read_names_and_devices()
    database.rows.finish()
    job.epochs_ns.add(0)


class _Database:
    def __init__(self, source: SqliteSource, job: Import) -> None:
        self._source = source
        self._job = job
        self.rows = RecordBatches(job, job.new_process())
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
                directions = Texts.from_enum(rows["copy_kind"], COPY_DIRECTIONS)
                memories = cupti.memories(rows, MEMORY_KINDS)
                self._add("copies", {**rows, **memories, "direction": directions})
        for rows in self._batches("MEMSET", cupti.MEMSET | {"memory_kind": "memoryKind"}):
            self._add("memsets", {**rows, **cupti.memories(rows, MEMORY_KINDS)})

    def read_calls(self) -> None:
        columns = cupti.CALL | {"id": "cbid", "pid": "processId", "thread": "threadId"}
        for table in ("RUNTIME", "DRIVER"):
            for rows in self._batches(table, columns, "id", "thread", "pid"):
                self._set_pid(int(np.ma.filled(rows["pid"], 0)[0]))
                names = Texts.from_numbers(rows["id"], partial(call_name, table == "RUNTIME"))
                # Thread ids are unsigned, and stored as signed.
                self._add("calls", {**rows, "name": names, "thread": rows["thread"] & 0xFFFF_FFFF})
        for rows in self._batches("OVERHEAD", cupti.TIMES | {"id": "overheadKind"}, "id"):
            known = np.isin(rows["id"], list(OVERHEAD_NAMES))
            rows = {name: column[known] for name, column in rows.items()}
            self._add(
                "overheads", {**rows, "name": Texts.from_numbers(rows["id"], OVERHEAD_NAMES.get)}
            )

    def read_markers(self) -> None:
        """A range's start and end are separate rows, with one id."""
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
            if flags & _INSTANT:
                self.rows.add("ranges", row | {"end_ns": time, "kind": "mark"})
            elif flags & _START:
                starts[id] = row
            elif flags & _END:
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
            if named["objectKind"] == _OBJECT_THREAD:
                self.rows.add("threads", {"thread": second, "name": name})
            elif named["objectKind"] == _OBJECT_DEVICE:
                self.rows.add("devices", {"device": first, "label": name})
            elif named["objectKind"] == _OBJECT_STREAM:
                self.rows.add("streams", {"stream": third, "name": name})
        for device in self._source.records(PREFIX + "DEVICE", _DEVICE):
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
        self._job.add(self.rows.process, table, columns)

    def _set_pid(self, pid: int) -> None:
        if pid and self.rows.process.state.pid is None:
            self.rows.process.state = replace(self.rows.process.state, pid=pid)


def _object_ids(blob: object) -> tuple[int, int, int]:
    """Process and thread, or device, context and stream."""
    return struct.unpack_from("<III", (blob if isinstance(blob, bytes) else b"").ljust(12, b"\0"))
