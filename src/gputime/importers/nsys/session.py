"""Reads the processes of an Nsight Systems export, with their ranges, threads and devices."""

import re
from collections import defaultdict
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import replace

from gputime.importers.nsys.collectives import Payloads
from gputime.importers.shared.batches import RecordBatches
from gputime.importers.shared.cupti_columns import gpu_uuid
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.sqlite_source import SqliteSource
from gputime.profile.columns import Columns, Numbers, Texts, column_of, numbers, row_count, take
from gputime.profile.metadata import Problem

# A global id packs the machine, the pid and the thread id. The last two take 24 bits each.
_ID_BITS = 24
ID_MASK = (1 << _ID_BITS) - 1

_RANGE_KINDS = {34: "mark", 35: "push", 37: "start", 59: "push", 60: "start"}
_THREAD_NAME, _DOMAIN_NAME = 39, 75
_NVTX = {
    "start_ns": "start",
    "end_ns": "end",
    "type": "eventType",
    "owner": "globalTid",
    "text": "text",
    "text_id": "textId",
    "domain": "domainId",
}
_COLLECTIVE_VALUES = ("communicator", "bytes", "ranks", "peer")
_DEVICE = {
    "id": "id",
    "cuda_id": "cuDevice",
    "name": "name",
    "uuid": "uuid",
    "compute_major": "computeMajor",
    "compute_minor": "computeMinor",
    "multiprocessors": "smCount",
    "warps_per_sm": "maxWarpsPerSm",
    "blocks_per_sm": "maxBlocksPerSm",
    "registers_per_sm": "maxRegistersPerSm",
    "shared_bytes_per_sm": "maxShmemPerSm",
    "memory_bytes": "totalMemory",
    "bandwidth_bytes_per_s": "memoryBandwidth",
    "l2_bytes": "l2CacheSize",
    "copy_engines": "asyncEngines",
}
_LOSS = re.compile(
    r"not all (cuda|nvtx) events|(cuda|cupti|nvtx).*(dropped|overflow)", re.IGNORECASE
)
_WHY_NO_CUDA = (  # the most telling first
    r"(?i)(driver|device|GPU).* not supported",
    r"(?i)(cuda|cupti).*(error|fail|could not|unable)|(error|fail|could not|unable).*(cuda|cupti)",
    r"CUDA profiling might have not been started",
)
_RANGES_A_BATCH = 200_000


class Session:
    def __init__(self, source: SqliteSource, sink: Sink) -> None:
        self._source = source
        self._sink = sink
        self._processes: dict[int, RecordBatches] = {}
        self._thread_names: dict[int, str | None] = {}
        self._threads: set[int] = set()
        # nsys counts from the session's start. We store Unix times, so that several files line up.
        starts = source.records("TARGET_INFO_SESSION_START_TIME", {"ns": "utcEpochNs"})
        start = next((each["ns"] for each in starts if isinstance(each["ns"], int)), 0)
        self._start_ns = start if 0 < start < 2**61 else 0
        sink.writer.start_no_later_than(self._start_ns)
        sink.epochs_ns.add(0 if self._start_ns else None)

    def texts(self, ids: Numbers) -> Texts:
        return self._source.texts("StringIds", "id", ids)

    def add(self, table: str, rows: Columns) -> None:
        """Adds each row to the process that its `owner` column, a global id, names."""
        owners = np.zeros(row_count(rows), np.int64)
        if "owner" in rows:
            owners = np.ma.filled(numbers(rows, "owner"), 0)
        if "thread" in rows:
            self._threads.update(np.unique(owners).tolist())
        keys = np.unique(owners >> _ID_BITS).tolist()
        for key in keys:
            own = rows if len(keys) == 1 else take(rows, owners >> _ID_BITS == key)
            self._sink.add(self._process(key).process, table, own, self._start_ns)

    def read_ranges(self) -> None:
        domains: dict[tuple[int, object], str | None] = {}
        if "eventType" not in self._source.columns("NVTX_EVENTS"):
            return
        naming = f"eventType IN ({_THREAD_NAME}, {_DOMAIN_NAME})"
        for event in self._named(list(self._source.records("NVTX_EVENTS", _NVTX, naming))):
            if event["type"] == _DOMAIN_NAME:
                domains[event["owner"] >> _ID_BITS, event["domain"]] = event["text"]
            else:
                self._thread_names[event["owner"]] = event["text"]
        kinds = f"eventType IN ({', '.join(map(str, _RANGE_KINDS))})"
        events = self._source.records("NVTX_EVENTS", _NVTX, kinds)
        while batch := list(islice(events, _RANGES_A_BATCH)):
            self._add_ranges(self._named(batch), domains)

    def read_collectives(self) -> None:
        payloads = Payloads(self._source)
        events = payloads.events()
        while batch := list(islice(events, _RANGES_A_BATCH)):
            for event in self._named(batch):
                process = event["owner"] >> _ID_BITS
                call = {name: event.get(name) for name in _COLLECTIVE_VALUES}
                call["name"], call["thread"] = event["text"], event["owner"] & ID_MASK
                call["start_ns"] = event["start_ns"] + self._start_ns
                call["sequence"] = payloads.sequence_of(process, event)
                self._process(process).add("collective_calls", call)
        if payloads.were_left_out:
            self._sink.note(
                "no_collective_sizes",
                "This export lacks the sizes of NCCL's collectives.",
                "Open the .nsys-rep file, or export it with `--include-blobs true`.",
            )

    def finish(self) -> None:
        self._read_thread_names()
        for each in self._source.records("PROCESSES", {"owner": "globalPid", "name": "name"}):
            rows = isinstance(each["owner"], int) and self._processes.get(each["owner"] >> _ID_BITS)
            if rows and isinstance(each["name"], str):
                rows.process.state = replace(rows.process.state, command=[each["name"]])
        for each in self._source.records("MPI_RANKS", {"owner": "globalTid", "rank": "rank"}):
            rows = isinstance(each["owner"], int) and self._processes.get(each["owner"] >> _ID_BITS)
            if rows and isinstance(each["rank"], int):
                rows.process.state = replace(rows.process.state, rank=each["rank"])
        self._read_devices()
        for rows in self._processes.values():
            rows.finish()
        diagnostics = self._source.records("DIAGNOSTIC_EVENT", {"text": "text"})
        warnings = [each["text"] for each in diagnostics if isinstance(each["text"], str)]
        reasons = [
            text for pattern in _WHY_NO_CUDA for text in warnings if re.search(pattern, text)
        ]
        if reasons and not any(each.process.has_gpu_work for each in self._processes.values()):
            fix = "Record with a newer nsys, or with `gputime PROGRAM`."
            message = f"There is no GPU work in this file. nsys said: {' '.join(reasons[0].split())[:300]}"
            self._sink.problems.append(Problem("no_gpu_work", message, fix))
        elif loss := next(filter(_LOSS.search, warnings), None):
            self._sink.source_lost_records("nsys", loss)

    def _process(self, key: int) -> RecordBatches:
        if key not in self._processes:
            self._processes[key] = RecordBatches(
                self._sink, self._sink.new_process(key & ID_MASK or None)
            )
        return self._processes[key]

    def _named(self, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Fills in each event's text, which is either in its row or in the table of strings."""
        events = [event for event in events if isinstance(event["owner"], int)]
        stored = self.texts(
            np.array(
                [each["text_id"] if isinstance(each["text_id"], int) else -1 for each in events],
                np.int64,
            )
        )
        for event, code in zip(events, stored.codes.tolist(), strict=True):
            event["text"] = stored.values[code] or event["text"]
        return events

    def _add_ranges(
        self, events: list[dict[str, Any]], domains: dict[tuple[int, object], str | None]
    ) -> None:
        values = defaultdict(list)
        for event in events:
            kind = _RANGE_KINDS.get(event["type"])
            values["name"].append(event["text"])
            values["kind"].append(kind)
            values["domain"].append(domains.get((event["owner"] >> _ID_BITS, event["domain"])))
            values["start_ns"].append(event["start_ns"])
            values["end_ns"].append(event["start_ns" if kind == "mark" else "end_ns"])
            values["owner"].append(event["owner"])
            values["thread"].append(event["owner"] & ID_MASK)
        self.add(
            "ranges",
            {
                name: column_of(each, name in ("name", "kind", "domain"))
                for name, each in values.items()
            },
        )

    def _read_thread_names(self) -> None:
        columns = {"owner": "globalTid", "text_id": "nameId", "text": "text"}
        listed = [
            each
            for each in self._source.records("ThreadNames", columns)
            if each["owner"] in self._threads
        ]
        system_names = {each["owner"]: each["text"] for each in self._named(listed)}
        for owner in self._threads:
            names = {"name": self._thread_names.get(owner), "system_name": system_names.get(owner)}
            self._process(owner >> _ID_BITS).add("threads", {"thread": owner & ID_MASK, **names})

    def _read_devices(self) -> None:
        """Adds the GPUs under each process's own CUDA numbers, which may differ from nsys's."""
        columns = {"pid": "pid", "gpu": "gpuId", "cuda": "cudaId"}
        cuda_ids = defaultdict[object, dict[object, object]](dict)
        for each in self._source.records("TARGET_INFO_CUDA_DEVICE", columns):
            cuda_ids[each["pid"]][each["gpu"]] = each["cuda"]
        for gpu in self._source.records("TARGET_INFO_GPU", _DEVICE):
            id, cuda_id = gpu.pop("id"), gpu.pop("cuda_id")
            for key, rows in self._processes.items():
                seen = cuda_ids.get(key & ID_MASK, {id: id if cuda_id is None else cuda_id})
                if id in seen:
                    rows.add("devices", gpu | {"device": seen[id], "uuid": gpu_uuid(gpu["uuid"])})
