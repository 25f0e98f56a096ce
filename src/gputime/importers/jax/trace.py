"""Reads the trace.json.gz that JAX's profiler writes. TensorFlow's has the same form."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct

from gputime.frameworks import xla
from gputime.importers.shared.batches import RecordBatches
from gputime.importers.shared.json_events import EVENTS_START, EventStream
from gputime.importers.shared.memory_kinds import NAMED_KINDS
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.text_source import TextSource
from gputime.symbols.demangle import demangle

_MOST_EVENTS = 1_000_000  # at which the profiler stops writing, without a word in the file
_LONGEST_US = 10**15
_PLANE = re.compile(r'"name"\s*:\s*"[^"]{0,200}/(device:[GT]PU:\d|host:CPU)')
_GPU = re.compile(r"/device:GPU:(\d{1,4})")
_STREAM = re.compile(r"Stream #(\d{1,18})")
_DETAIL = re.compile(r"(\w+):(\S+)")
_COPY = re.compile(r"Memcpy ?([HDP])(?:2|to)([HDP])")


class _Event(Struct, gc=False):
    ph: str = ""
    name: str = ""
    pid: int | None = None
    tid: int | None = None
    ts: float | None = None
    dur: float = 0
    args: dict[str, Any] = {}


def is_jax_trace(text: str) -> bool:
    return bool(EVENTS_START.search(text.encode()) and _PLANE.search(text))


def import_jax_trace(path: Path, sink: Sink) -> None:
    stream = EventStream(TextSource(path, sink.progress), _Event, strict=False)
    trace = _Trace(RecordBatches(sink, sink.new_process()))
    for events in stream.batches():
        trace.add(events)
    trace.rows.finish()
    stream.report_to(sink)
    sink.counts["skipped"] += trace.skipped
    sink.epochs_ns.add(None)
    if trace.has_unnamed_graphs:
        sink.note(
            "unnamed_graphs",
            "JAX's profiler gives no layer for the kernels that XLA replays as a CUDA graph.",
            "For layers, record with `gputime python PROGRAM`.",
        )
    if trace.spans >= _MOST_EVENTS:
        sink.source_lost_records(
            "JAX's profiler", "it writes at most a million events, and this file has that many."
        )


class _Trace:
    """The names of the planes and their lines come before the events."""

    def __init__(self, rows: RecordBatches) -> None:
        self.rows = rows
        self.spans = self.skipped = 0
        self.has_unnamed_graphs = False
        self._gpus: dict[int | None, int] = {}
        self._hosts: set[int | None] = set()
        self._streams: dict[tuple[int | None, int | None], int] = {}
        self._stacks: dict[str, int] = {}

    def add(self, events: Iterable[_Event]) -> None:
        for event in events:
            if event.ph == "M":
                self._name(event, str(event.args.get("name")))
            elif event.ph == "X" and (
                event.ts is None or not abs(event.ts) + abs(event.dur) < _LONGEST_US
            ):
                self.skipped += 1
            elif event.ph == "X":
                self.spans += 1
                # A GPU's other lines, such as "XLA Ops", repeat the time of its streams.
                if (event.pid, event.tid) in self._streams and event.pid in self._gpus:
                    self._add_work(event)
                elif event.pid in self._hosts:
                    self._add_range(event)

    def _name(self, event: _Event, name: str) -> None:
        if event.name == "process_name" and (gpu := _GPU.search(name)):
            self._gpus[event.pid] = int(gpu[1])
        elif event.name == "process_name" and "/host:CPU" in name:
            self._hosts.add(event.pid)
        elif event.name == "thread_name" and (stream := _STREAM.match(name)):
            self._streams[event.pid, event.tid] = int(stream[1])
        elif event.name == "thread_name" and event.pid in self._hosts:
            self.rows.add("threads", {"thread": event.tid, "system_name": name})

    def _add_work(self, event: _Event) -> None:
        args = {name.lower(): str(value) for name, value in event.args.items()}
        work = _times(event) | {
            "device": self._gpus[event.pid],
            "stream": self._streams[event.pid, event.tid],
            "correlation": _whole(args.get("correlation_id")),
            "graph": _whole(args.get("cuda_graph_id")) or None,
            "graph_node": _whole(args.get("cuda_graph_node_id")) or None,
            "stack": self._operation(args),
        }
        if copy := _COPY.match(event.name):
            details = dict(_DETAIL.findall(args.get("memcpy_details", "")))
            source, destination = (details.get(each) for each in ("kind_src", "kind_dst"))
            self.rows.add(
                "copies",
                work
                | {
                    "direction": f"{copy[1]}to{copy[2]}",
                    "bytes": _whole(details.get("size")),
                    "source_memory": source if source in NAMED_KINDS else None,
                    "destination_memory": destination if destination in NAMED_KINDS else None,
                },
            )
        elif event.name.startswith("Memset"):
            details = dict(_DETAIL.findall(args.get("memset_details", "")))
            self.rows.add("memsets", work | {"bytes": _whole(details.get("num_bytes"))})
        else:
            name = demangle(
                args.get("long_name", event.name) if event.name.endswith("...") else event.name
            )
            self.rows.add("kernels", work | {"name": name} | _shape(args.get("kernel_details", "")))

    def _operation(self, args: dict[str, str]) -> int | None:
        """Returns a stack whose one frame is the range that XLA would have opened, which names the layer."""
        if not (operation := args.get("hlo_op")):
            return None
        if operation.startswith(xla.WHOLE_GRAPH):
            self.has_unnamed_graphs = True
            return None
        name = xla.operation_range(operation, args.get("name") or args.get("tf_op", "").rstrip(":"))
        if name not in self._stacks:
            self._stacks[name] = len(self._stacks) + 1
            frame = {
                "stack": self._stacks[name],
                "kind": "range",
                "domain": xla.RANGE_DOMAIN,
                "function": name,
            }
            self.rows.add("frames", frame)
        return self._stacks[name]

    def _add_range(self, event: _Event) -> None:
        # A launch has the name of its kernel here, and nothing tells which call it was.
        if "correlation_id" not in event.args:
            is_python = event.name.startswith("$")
            is_the_users = is_python or "step_num" in event.args
            row = {
                "name": event.name.removeprefix("$"),
                "kind": "python" if is_python else "push",
                "domain": None if is_the_users else xla.RANGE_DOMAIN,
                "thread": event.tid,
            }
            self.rows.add("ranges", _times(event) | row)


def _times(event: _Event) -> dict[str, Any]:
    start_ns = round(1000 * (event.ts or 0))
    return {"start_ns": start_ns, "end_ns": start_ns + round(1000 * event.dur)}


def _shape(kernel_details: str) -> dict[str, int | None]:
    details = dict(_DETAIL.findall(kernel_details))
    sides = {
        f"{part}_{axis}": _whole(size)
        for part in ("grid", "block")
        for axis, size in zip("xyz", details.get(part, "").split(","), strict=False)
    }
    return sides | {
        "registers": _whole(details.get("regs")),
        "static_shared_bytes": _whole(details.get("static_shared")),
        "dynamic_shared_bytes": _whole(details.get("dynamic_shared")),
    }


def _whole(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,18}", text) else None
