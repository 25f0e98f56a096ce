"""Reads the JSON traces that torch.profiler has written since 2021."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from gputime.cuda.calls import plain_name
from gputime.frameworks import pytorch
from gputime.importers.pytorch import events as events_as
from gputime.importers.pytorch.events import Event, number_in
from gputime.importers.pytorch.inputs import inputs
from gputime.importers.pytorch.stacks import StackBuilder
from gputime.importers.shared.json_events import EVENTS_START, EventStream
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.text_source import TextSource
from gputime.profile.columns import Columns, Texts
from gputime.profile.metadata import Integer
from gputime.profile.writer import NewProcess

_Excerpt = tuple[Integer | None, Integer | None]
_RANGE_KINDS = {
    "cpu_op": "operator",
    "operator": "operator",
    "user_annotation": "push",
    "python_function": "python",
    "python": "python",
    "nvtx_start": "start",
}
_CALLS = ("cuda_runtime", "cuda_driver", "runtime")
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


def is_torch_trace(text: str) -> bool:
    return bool(EVENTS_START.search(text.encode()))


def import_torch_trace(path: Path, sink: Sink) -> None:
    source = TextSource(path, sink.progress)
    stream = EventStream(source, Event)
    trace = _Trace(sink)
    for events in stream.batches():
        trace.add(events)
    trace.finish(stream)

    sink.counts["repaired"] += stream.repaired
    sink.counts["skipped"] += stream.skipped
    if source.is_cut_off or not stream.is_closed:
        sink.cut_off(path)
    if isinstance(problems := stream.metadata("gputimeProblems"), list):
        sink.source_was_incomplete(problems)
    with suppress(msgspec.ValidationError):
        sink.excerpt_ns = msgspec.convert(stream.metadata("gputimeExcerptNs"), _Excerpt)
    base = stream.metadata("baseTimeNanoseconds")
    sink.epochs_ns.add(base if isinstance(base, int) else 0)


class _Trace:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._processes: dict[int, NewProcess] = {}
        self._stacks: defaultdict[int, StackBuilder] = defaultdict(StackBuilder)
        self._calls: list[tuple[int, Columns]] = []  # they wait for their stacks
        self._backward_threads: set[int | None] = set()
        self._thread_names: dict[tuple[int | None, int | None], str] = {}

    def add(self, events: list[Event]) -> None:
        spans = defaultdict(list)
        for event in events:
            if event.ph == "X":
                spans[event.cat, event.args.process].append(event)
            elif (
                event.ph == "M" and event.name == "thread_name" and isinstance(event.args.name, str)
            ):
                self._thread_names[number_in(event.pid), number_in(event.tid)] = event.args.name
        for (category, process), alike in spans.items():
            if rows := self._rows(category := (category or "").strip().lower(), alike):
                table, columns = rows
                owner = self._process(process, alike[0] if "thread" in columns else None)
                columns = {**events_as.times(alike), **columns}
                if table == "calls":
                    self._calls.append((process, columns))
                    continue
                if table == "ranges":
                    self._stacks[process].add(_RANGE_KINDS[category], alike, columns)
                self._sink.add(owner, table, columns)

    def finish(self, stream: EventStream[Event]) -> None:
        self._add_calls()
        distributed = stream.metadata("distributedInfo")
        rank = distributed.get("rank") if isinstance(distributed, dict) else None
        host = stream.metadata("host_name")
        properties = stream.metadata("deviceProperties")
        devices = (
            [_device(each) for each in properties if isinstance(each, dict)]
            if isinstance(properties, list)
            else []
        )
        for process in self._processes.values():
            process.state = replace(
                process.state,
                rank=rank if isinstance(rank, int) and 0 <= rank < 2**31 else None,
                host=host if isinstance(host, str) and host.isprintable() else None,
            )
            pid = process.state.pid
            threads: list[dict[str, Any]] = [
                {"thread": thread, "system_name": re.sub(r"^thread -?\d+ \((.*)\)$", r"\1", name)}
                for (owner, thread), name in self._thread_names.items()
                if owner == pid
            ]
            threads += [
                {"thread": each, "runs_backward": True} for each in self._backward_threads - {pid}
            ]
            self._sink.writer.add_records(process, "threads", threads)
            self._sink.writer.add_records(process, "devices", devices)

    def _add_calls(self) -> None:
        for number, calls in self._calls:
            if (stacks := self._stacks[number].stacks_of(calls)) is not None:
                calls = {**calls, "stack": stacks}
            self._sink.add(self._processes[number], "calls", calls)
        for number, builder in self._stacks.items():
            process = self._processes[number]
            self._sink.writer.add_records(process, "frames", builder.frame_records())
            self._sink.writer.add_records(process, "submodules", builder.submodule_records())

    def _rows(self, category: str, events: list[Event]) -> tuple[str, Columns] | None:
        if kind := _RANGE_KINDS.get(category):
            names = events_as.names(events)
            self._note_backward_threads(category, names, events)
            kinds = Texts(np.zeros(len(events), np.int8), [kind])
            optional = events_as.arguments(events, texts=["domain"])
            if kind == "operator" and any(each.args.shapes or each.args.inputs for each in events):
                optional["inputs"] = inputs(events)
            return "ranges", {
                "name": names,
                "kind": kinds,
                "thread": events_as.threads(events),
                **optional,
            }
        if category in _CALLS:
            own = events_as.arguments(events, numbers=["correlation"], texts=["error"])
            return "calls", {
                "name": events_as.names(events).map(plain_name),
                "thread": events_as.threads(events),
                **own,
            }
        if category == "kernel":
            return "kernels", events_as.kernels(events)
        if category in ("gpu_memcpy", "memcpy"):
            return "copies", events_as.copies(events)
        if category in ("gpu_memset", "memset", "gpu_graph"):
            return "graphs" if category == "gpu_graph" else "memsets", events_as.gpu_work(events)
        if category == "recording_window":
            return "windows", {}
        if category == "cuda_profiler_range":
            self._sink.counts["counter_ranges"] += len(events)
        return None

    def _note_backward_threads(self, category: str, names: Texts, events: list[Event]) -> None:
        is_old = category == "operator"
        backward = names.map(
            lambda name: (
                name
                if name.startswith(pytorch.BACKWARD_RANGE.rstrip(": "))
                or (is_old and name.endswith("Backward"))
                else None
            )
        )
        threads = {events[row].tid for row in np.flatnonzero(~backward.is_null()).tolist()}
        self._backward_threads.update(map(number_in, threads))

    def _process(self, number: int, host_event: Event | None) -> NewProcess:
        if number not in self._processes:
            self._processes[number] = self._sink.new_process()
        process = self._processes[number]
        if host_event and process.state.pid is None:
            process.state = replace(process.state, pid=number_in(host_event.pid))
        return process


def _device(properties: dict[str, Any]) -> dict[str, Any]:
    device = {column: properties.get(key) for column, key in _DEVICE_COLUMNS.items()}
    threads, warp = properties.get("maxThreadsPerMultiprocessor"), properties.get("warpSize")
    if isinstance(threads, int) and warp == 32:
        device["warps_per_sm"] = threads // warp
    return device
