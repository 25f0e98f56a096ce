"""Reads the JSON traces that torch.profiler has written since 2021."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from gputime.cuda.calls import plain_name
from gputime.frameworks import pytorch
from gputime.importers.look_alikes import ROCPROF_TRACE
from gputime.importers.pytorch import events as events_as
from gputime.importers.pytorch.collectives import collective_calls
from gputime.importers.pytorch.events import Event, number_in
from gputime.importers.pytorch.inputs import inputs
from gputime.importers.pytorch.ownership import RankLabel, rank_label, ranks_of
from gputime.importers.pytorch.stacks import StackBuilder
from gputime.importers.shared.json_events import EVENTS_START, EventStream
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.text_source import TextSource
from gputime.profile.columns import Columns, Texts, numbers
from gputime.profile.metadata import Integer
from gputime.profile.writer import NewProcess, columns_from_records

_Excerpt = tuple[Integer | None, Integer | None]
# The number that our own export gave the process, or its merged rank.
_Owner = tuple[int, RankLabel]
_IDS_A_WINDOW = 1 << 40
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
    return bool(EVENTS_START.search(text.encode())) and not re.search(ROCPROF_TRACE, text)


def import_torch_traces(paths: Sequence[Path], sink: Sink) -> None:
    """Reads one trace, or several that are the recording windows of one process."""
    trace = _Trace(sink)
    for path in paths:
        stream = EventStream(TextSource(path, sink.progress), Event)
        for events in stream.batches():
            trace.add(events)
        if len(paths) > 1:
            trace.close_window()
        stream.report_to(sink)
        if isinstance(problems := stream.metadata("gputimeProblems"), list):
            sink.source_was_incomplete(problems)
    trace.finish(stream)
    with suppress(msgspec.ValidationError):
        sink.excerpt_ns = msgspec.convert(stream.metadata("gputimeExcerptNs"), _Excerpt)
    base = stream.metadata("baseTimeNanoseconds")
    sink.epochs_ns.add(base if isinstance(base, int) else 0)


class _Trace:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._processes: dict[_Owner, NewProcess] = {}
        self._stacks: defaultdict[_Owner, StackBuilder] = defaultdict(StackBuilder)
        self._calls: list[tuple[_Owner, Columns]] = []  # they wait for their stacks
        self._backward_threads: set[int | None] = set()
        self._thread_names: dict[tuple[int | None, int | None], str] = {}
        self._window: list[int] = []  # the first and last times of the present file's batches
        self._first_id = 0  # each window may count its launches from 1 again

    def add(self, events: list[Event]) -> None:
        spans = defaultdict(list)
        for event in events:
            if event.ph == "X":
                label = rank_label(event.pid) if type(event.pid) is str else ()
                spans[event.cat, (event.args.process, label)].append(event)
            elif (
                event.ph == "M" and event.name == "thread_name" and isinstance(event.args.name, str)
            ):
                self._thread_names[number_in(event.pid), number_in(event.tid)] = event.args.name
        for (category, process), alike in spans.items():
            if rows := self._rows(category := (category or "").strip().lower(), alike):
                table, columns = rows
                owner = self._process(process, alike[0] if "thread" in columns else None)
                columns = {**events_as.times(alike), **columns}
                self._note_times(columns)
                if self._first_id and "correlation" in columns:
                    ids = np.ma.masked_equal(numbers(columns, "correlation"), 0)
                    columns = {**columns, "correlation": ids + self._first_id}
                if table == "kernels" and (calls := list(collective_calls(alike))):
                    self._add_collectives(owner, calls)
                if table == "calls":
                    self._calls.append((process, columns))
                    continue
                if table == "ranges":
                    self._stacks[process].add(_RANGE_KINDS[category], alike, columns)
                self._sink.add(owner, table, columns)

    def close_window(self) -> None:
        for process in self._processes.values() if self._window else ():
            window = {"start_ns": min(self._window), "end_ns": max(self._window)}
            self._sink.writer.add_records(process, "windows", [window])
        self._window = []
        self._first_id += _IDS_A_WINDOW

    def finish(self, stream: EventStream[Event]) -> None:
        self._add_calls()
        distributed = stream.metadata("distributedInfo")
        stated, size = (
            _count(distributed.get(key)) if isinstance(distributed, dict) else None
            for key in ("rank", "world_size")
        )
        merged_ranks = ranks_of([label for _, label in self._processes if label])
        host = stream.metadata("host_name")
        properties = stream.metadata("deviceProperties")
        devices = (
            [_device(each) for each in properties if isinstance(each, dict)]
            if isinstance(properties, list)
            else []
        )
        for (_, label), process in self._processes.items():
            rank = merged_ranks.get(label, stated)
            process.state = replace(
                process.state,
                rank=rank,
                variables={"RANK": str(rank), "WORLD_SIZE": str(size)}
                if size and rank is not None
                else {},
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

    def _add_collectives(self, process: NewProcess, calls: list[dict[str, Any]]) -> None:
        columns = columns_from_records("collective_calls", calls)
        ids = numbers(columns, "correlation") + self._first_id
        self._sink.add(process, "collective_calls", {**columns, "correlation": ids})

    def _note_times(self, columns: Columns) -> None:
        starts, ends = (np.ma.compressed(numbers(columns, name)) for name in ("start_ns", "end_ns"))
        if len(starts := starts[starts != 0]) and len(ends):
            self._window += [int(starts.min()), int(ends.max())]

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

    def _process(self, number: _Owner, host_event: Event | None) -> NewProcess:
        if number not in self._processes:
            self._processes[number] = self._sink.new_process()
        process = self._processes[number]
        if host_event and process.state.pid is None:
            process.state = replace(process.state, pid=number_in(host_event.pid))
        return process


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**31 else None


def _device(properties: dict[str, Any]) -> dict[str, Any]:
    device = {column: properties.get(key) for column, key in _DEVICE_COLUMNS.items()}
    threads, warp = properties.get("maxThreadsPerMultiprocessor"), properties.get("warpSize")
    if isinstance(threads, int) and warp == 32:
        device["warps_per_sm"] = threads // warp
    return device
