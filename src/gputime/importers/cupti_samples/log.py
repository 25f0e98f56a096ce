"""Reads the logs that NVIDIA's CUPTI samples print, in both their old and their new layout."""

import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gputime.cuda.calls import plain_name
from gputime.cuda.ids import call_name
from gputime.importers.shared.batches import RecordBatches
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.text_source import TextSource
from gputime.symbols.demangle import demangle

_KINDS = r"CONCURRENT_KERNEL|CONC KERNEL|KERNEL|MEMCPY2?|MEMSET|RUNTIME|DRIVER|OVERHEAD"
_NUMBER = r"(\d{1,19})"
_RECORD = re.compile(rf"\b({_KINDS})\b[^\[\n]{{0,4000}}\[\s*{_NUMBER}\s*[-,]\s*{_NUMBER}\s*\]")
_CUT_RECORD = re.compile(rf"\s*(?:{_KINDS})\b.*\[\s*\d")
_CONTINUATION = re.compile(r"[\s>]*(?:grid \[|deviceId \d|srcDeviceId \d)")
_MARKER = re.compile(rf"\bMARKER\s*(\w*)\s*\[\s*{_NUMBER}\s*\] id {_NUMBER},?(.*)")
_DEVICE = re.compile(r"\bDEVICE (.{1,100}?) [(\[]\s*(\d{1,4})\s*[)\]]")
_DROPPED = re.compile(r"Dropped (\d+) activity records")
_FIELDS = {
    name: re.compile(rf"\b{pattern}[ =]{_NUMBER}")
    for name, pattern in {
        "correlation": "correlation(?:Id| id)?",
        "device": "device(?:Id)?",
        "context": "context(?:Id)?",
        "stream": "stream(?:Id)?",
        "graph": "graphId",
        "graph_node": "graphNodeId",
        "thread": "(?:thread(?:Id)?|THREAD,? id)",
        "pid": "process(?:Id)?",
        "cbid": "cbid",
        "bytes": "size",
        "value": "value",
        "static_shared_bytes": "static",
        "dynamic_shared_bytes": "dynamic",
    }.items()
}
_ON_GPU = ("correlation", "device", "context", "stream")
_OVERHEADS = {
    "COMPILER": "JIT compilation",
    "LOADING": "module loading",
    "INSTRUMENTATION": "profiler",
    "RESOURCE": "profiler",
}


def is_cupti_log(text: str) -> bool:
    return bool(_RECORD.search(text))


def import_cupti_log(path: Path, sink: Sink) -> None:
    source = TextSource(path, sink.progress)
    log = _Log(sink)
    record = ""  # with the lines that continue it
    for number, line in enumerate(source.lines(), 1):
        if record and _CONTINUATION.match(line):
            record += " " + line[:1000]
            continue
        if not line.strip():
            continue
        log.add(record)
        record = line if _RECORD.search(line) else ""
        if not record and _CUT_RECORD.match(line):
            sink.skip(path, number, "it has no start and end")
        elif not record:
            log.add_other(line)
    log.add(record)
    log.finish()
    if source.is_cut_off:
        sink.cut_off(path)


class _Log:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._rows = RecordBatches(sink, sink.new_process())
        self._pid: int | None = None
        self._open_ranges: dict[str, dict[str, Any]] = {}
        self._latest_ns = 0

    def add(self, text: str) -> None:
        record = _RECORD.search(text)
        if not record:
            return
        kind, start, end = record[1], int(record[2]), int(record[3])
        quoted = re.search(r'"(.*)"', text)
        name = quoted[1] if quoted else ""
        rest = text.replace(f'"{name}"', "")
        fields = {
            key: int(found[1])
            for key, pattern in _FIELDS.items()
            if (found := pattern.search(rest))
        }
        row: dict[str, Any] = {"start_ns": start, "end_ns": end}
        self._latest_ns = max(self._latest_ns, start)

        def picked(*keys: str) -> dict[str, int | None]:
            return {key: fields.get(key) for key in keys}

        in_graph = {key: fields.get(key) or None for key in ("graph", "graph_node")}
        if kind in ("RUNTIME", "DRIVER"):
            self._pid = self._pid or fields.get("pid")
            name = plain_name(name) or call_name(kind == "RUNTIME", fields.get("cbid", 0))
            self._rows.add("calls", row | picked("thread", "correlation") | {"name": name})
        elif kind == "OVERHEAD":
            if known := next((ours for word, ours in _OVERHEADS.items() if word in text), None):
                self._rows.add("overheads", row | picked("thread") | {"name": known})
        elif kind == "MEMSET":
            self._rows.add("memsets", row | picked(*_ON_GPU, "bytes", "value") | in_graph)
        elif kind.startswith("MEMCPY"):
            self._rows.add("copies", row | picked(*_ON_GPU, "bytes") | in_graph | _copy(text))
        else:
            sizes = picked("static_shared_bytes", "dynamic_shared_bytes") | _shape(rest)
            names = {"name": demangle(name), "symbol": name if name.startswith("_Z") else None}
            self._rows.add("kernels", row | picked(*_ON_GPU) | in_graph | sizes | names)

    def add_other(self, line: str) -> None:
        if device := _DEVICE.search(line):
            self._rows.add("devices", {"device": int(device[2]), "name": device[1].strip('"')})
        elif dropped := _DROPPED.search(line):
            self._sink.source_lost_records("The log", dropped[0])
        elif marker := _MARKER.search(line):
            self._add_marker(marker[1], int(marker[2]), marker[3], marker[4])

    def finish(self) -> None:
        for row in self._open_ranges.values():
            self._rows.add("ranges", row)
        self._rows.process.state = replace(self._rows.process.state, pid=self._pid)
        self._rows.finish()
        self._sink.epochs_ns.add(0 if self._latest_ns > 10**18 else None)

    def _add_marker(self, edge: str, time_ns: int, id: str, rest: str) -> None:
        """Adds a range for the whole process, since the log's markers name no thread."""
        if started := self._open_ranges.pop(id, None):
            self._rows.add("ranges", started | {"end_ns": time_ns})
        elif edge != "END":
            name = re.search(r'\bname "?(.*?)"?(?:, domain .*)?$', rest)
            row = {"name": name and name[1], "start_ns": time_ns, "end_ns": None, "kind": "start"}
            if edge.startswith("INSTANT"):
                self._rows.add("ranges", row | {"end_ns": time_ns, "kind": "mark"})
            else:
                self._open_ranges[id] = row


def _copy(text: str) -> dict[str, str | None]:
    direction = re.search(r"\b[HDAP]to[HDAP]\b", text)
    columns = {"direction": direction[0] if direction else None}
    for column, field in (("source_memory", "srcKind"), ("destination_memory", "dstKind")):
        kind = re.search(rf"{field} (PAGEABLE|PINNED|DEVICE|ARRAY|MANAGED)", text)
        columns[column] = kind[1].lower() if kind else None
    return columns


def _shape(text: str) -> dict[str, int]:
    shapes = re.finditer(rf"\b(grid|block) \[\s*{_NUMBER},\s*{_NUMBER},\s*{_NUMBER}", text)
    return {
        f"{shape[1]}_{axis}": int(shape[place])
        for shape in shapes
        for place, axis in enumerate("xyz", 2)
    }
