"""torch.profiler's JSON, from 2021 on."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from gputime.cuda.calls import plain_name
from gputime.importers.batches import RecordBatches
from gputime.importers.context import Import
from gputime.importers.json_events import EventStream
from gputime.importers.text_source import TextSource
from gputime.symbols.demangle import demangle

_RANGE_KINDS = {
    "cpu_op": "operator",
    "operator": "operator",
    "user_annotation": "push",
    "python_function": "python",
    "python": "python",
    "nvtx_start": "start",
}
_CALLS = ("cuda_runtime", "cuda_driver", "runtime")
_COPY = re.compile(r"Memcpy (\w+)(?: \((.+) -> (.+)\))?")
_MEMORIES = {"pageable", "pinned", "device", "array", "managed"}
_BACKWARD = "autograd::engine::evaluate_function"
_LATEST_US = Decimal(2**62 // 1000)
_DEVICE_COLUMNS = {
    "device": "id",
    "name": "name",
    "memory_bytes": "totalGlobalMem",
    "compute_major": "computeMajor",
    "compute_minor": "computeMinor",
    "multiprocessors": "numSms",
    "registers_per_sm": "regsPerMultiprocessor",
    "shared_bytes_per_sm": "sharedMemPerMultiprocessor",
}


class _Arguments(Struct, gc=False):
    correlation: Any = None
    device: Any = None
    context: Any = None
    stream: Any = None
    bytes: Any = None
    grid: Any = None
    block: Any = None
    name: Any = None
    registers: Any = field(default=None, name="registers per thread")
    shared_bytes: Any = field(default=None, name="shared memory")
    graph: Any = field(default=None, name="graph id")
    # Only in our own exports.
    cause: Any = None
    domain: Any = None
    error: Any = None
    process: Any = field(default=None, name="gputime process")
    thread: Any = field(default=None, name="gputime thread")


_NO_ARGUMENTS = _Arguments()


class _Event(Struct, gc=False):
    ph: str = ""
    cat: str | None = None
    name: Any = None
    pid: int | float | str | None = None
    tid: int | float | str | None = None
    # Decimal, because 1712195495505582.988 does not fit a float.
    ts: Decimal | None = None
    dur: Decimal | None = None
    args: _Arguments | None = None


def import_torch_trace(path: Path, job: Import) -> None:
    source = TextSource(path, job.progress)
    stream = EventStream(source, _Event)
    trace = _Trace(job)
    for events in stream.batches():
        for event in events:
            trace.add(event)
    trace.finish(stream)

    job.counts["repaired"] += stream.repaired
    job.counts["skipped"] += stream.skipped
    if source.is_cut_off or not stream.is_closed:
        job.cut_off(path)
    base = stream.metadata("baseTimeNanoseconds")
    job.epochs_ns.add(base if isinstance(base, int) else 0)


class _Trace:
    def __init__(self, job: Import) -> None:
        self._job = job
        self._processes: dict[int, RecordBatches] = {}
        self._backward_threads: set[int | None] = set()
        self._thread_names: dict[tuple[int | None, int | None], str] = {}

    def add(self, event: _Event) -> None:
        arguments = event.args or _NO_ARGUMENTS
        if event.ph == "X":
            self._add_span(event, (event.cat or "").lower(), arguments)
        elif event.ph == "M" and event.name == "thread_name" and isinstance(arguments.name, str):
            self._thread_names[_number(event.pid), _number(event.tid)] = arguments.name

    def finish(self, stream: EventStream[_Event]) -> None:
        job = stream.metadata("distributedInfo")
        rank = job.get("rank") if isinstance(job, dict) else None
        host = stream.metadata("host_name")
        properties = stream.metadata("deviceProperties")
        for rows in self._processes.values():
            rows.process.state = replace(
                rows.process.state,
                rank=rank if isinstance(rank, int) and 0 <= rank < 2**31 else None,
                host=host if isinstance(host, str) and host.isprintable() else None,
            )
            for device in properties if isinstance(properties, list) else []:
                if isinstance(device, dict):
                    rows.add("devices", _device(device))
            pid = rows.process.state.pid
            for (owner, thread), name in self._thread_names.items():
                if owner == pid:
                    system_name = re.sub(r"^thread -?\d+ \((.*)\)$", r"\1", name)
                    rows.add("threads", {"thread": thread, "system_name": system_name})
            for thread in self._backward_threads - {pid}:
                rows.add("threads", {"thread": thread, "runs_backward": True})
            rows.finish()

    def _add_span(self, event: _Event, category: str, arguments: _Arguments) -> None:
        start, duration = _nanoseconds(event.ts), _nanoseconds(event.dur)
        name = event.name if type(event.name) is str else ""
        row: dict[str, Any] = {
            "name": name,
            "start_ns": start,
            "end_ns": None if start is None or duration is None else start + duration,
        }
        if kind := _RANGE_KINDS.get(category):
            table = "ranges"
            row |= {"kind": kind, "thread": _thread(event, arguments), "domain": arguments.domain}
            if name.startswith(_BACKWARD) or (category == "operator" and name.endswith("Backward")):
                self._backward_threads.add(row["thread"])
        elif category in _CALLS:
            table = "calls"
            row |= {"name": plain_name(name), "thread": _thread(event, arguments)}
            row |= {"correlation": arguments.correlation, "error": arguments.error}
        elif work := _gpu_work(category, name, arguments):
            table = work[0]
            row |= _place_on_gpu(event, arguments) | work[1]
        else:
            self._job.counts["counter_ranges"] += category == "cuda_profiler_range"
            return
        rows = self._process(arguments.process if type(arguments.process) is int else 0)
        if rows.process.state.pid is None and "thread" in row:
            rows.process.state = replace(rows.process.state, pid=_number(event.pid))
        rows.add(table, row)

    def _process(self, number: int) -> RecordBatches:
        if number not in self._processes:
            self._processes[number] = RecordBatches(self._job, self._job.new_process())
        return self._processes[number]


def _gpu_work(category: str, name: str, arguments: _Arguments) -> tuple[str, dict[str, Any]] | None:
    if category == "kernel":
        sizes = {"registers": arguments.registers, "static_shared_bytes": arguments.shared_bytes}
        for part, shape in (("grid", arguments.grid), ("block", arguments.block)):
            if isinstance(shape, list):
                sizes |= {f"{part}_{axis}": size for axis, size in zip("xyz", shape, strict=False)}
        return "kernels", {"name": demangle(name), **sizes}
    if category in ("gpu_memcpy", "memcpy"):
        direction, *sides = match.groups() if (match := _COPY.match(name)) else (None,) * 3
        source, destination = map(_memory, sides)
        memories = {"source_memory": source, "destination_memory": destination}
        return "copies", {
            "bytes": arguments.bytes,
            "direction": direction,
            "cause": arguments.cause,
            **memories,
        }
    if category in ("gpu_memset", "memset"):
        return "memsets", {"bytes": arguments.bytes}
    return ("graphs", {}) if category == "gpu_graph" else None


def _place_on_gpu(event: _Event, arguments: _Arguments) -> dict[str, Any]:
    return {
        "device": arguments.device if type(arguments.device) is int else _number(event.pid),
        "stream": arguments.stream if type(arguments.stream) is int else _number(event.tid),
        "correlation": arguments.correlation,
        "context": arguments.context,
        "graph": arguments.graph or None,
    }


def _thread(event: _Event, arguments: _Arguments) -> int | None:
    return arguments.thread if type(arguments.thread) is int else _number(event.tid)


def _device(properties: dict[str, Any]) -> dict[str, Any]:
    device = {column: properties.get(key) for column, key in _DEVICE_COLUMNS.items()}
    threads, warp = properties.get("maxThreadsPerMultiprocessor"), properties.get("warpSize")
    if isinstance(threads, int) and warp == 32:
        device["warps_per_sm"] = threads // warp
    return device


def _memory(side: str | None) -> str | None:
    kind = (side or "").lower().removesuffix(" static")
    return kind if kind in _MEMORIES else None


def _nanoseconds(microseconds: Decimal | None) -> int | None:
    if microseconds is None or not microseconds.is_finite() or microseconds.copy_abs() > _LATEST_US:
        return None
    return round(microseconds * 1000)


def _number(value: int | float | str | None) -> int | None:
    """Old traces have "5555" and "stream 7"."""
    if isinstance(value, str):
        found = re.search(r"-?[0-9]{1,18}$", value)
        return int(found[0]) if found else None
    return int(value) if value is not None and abs(value) < 2**62 else None
