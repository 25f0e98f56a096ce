"""Reads what `nvprof --print-gpu-trace` prints, as text or CSV, amid the program's own output."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from gputime.errors import GputimeError
from gputime.importers.nvprof.log_rows import Cells, RowReader, reader_for
from gputime.importers.shared.batches import RecordBatches
from gputime.importers.shared.memory_kinds import kind_in_cell
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.text_source import TextSource
from gputime.symbols.demangle import demangle
from gputime.units import NS_PER_UNIT

_APPLICATION = re.compile(r"==(\d{1,10})== Profiling application: (.*?)[\",;\t]*$")
_WARNING = re.compile(
    r"=+\d*=+ (?:Warning|Error): (.*?(?:invalid timestamps|dropped|not flushed).*)"
)
_QUANTITY = re.compile(r"(\d{1,24}\.?\d{0,24}(?:e[-+]?\d\d?)?) ?([a-zµ]*)", re.IGNORECASE)
_BYTES_PER_UNIT = {"b": 1, "kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30, "tb": 1 << 40}
_COPY = re.compile(r"\[CUDA memcpy (\w+)\]")
_MIGRATION = re.compile(r"\[Unified Memory Memcpy (\w+)\]")
_NUMBERED = re.compile(r"(.*?)\s*\[(\d{1,10})\]")
_CALL = re.compile(r"cu(?:da)?[A-Z]\w*")


def is_nvprof_log(text: str) -> bool:
    return any(map(reader_for, text.split("\n")))


def import_nvprof_log(path: Path, sink: Sink) -> None:
    source = TextSource(path, sink.progress)
    runs: list[_Run] = []
    reader: RowReader | None = None
    application = None
    for number, line in enumerate(source.lines(), 1):
        if found := _APPLICATION.search(line):
            application, reader = found, None
        elif warning := _WARNING.search(line):
            sink.source_lost_records("nvprof", warning[1])
        elif new_reader := reader_for(line):
            reader = new_reader
            if application or not runs or runs[-1].has_gpu_work:
                runs.append(_Run(sink, application))
            application = None
        elif reader and reader.looks_like_row(line):
            try:
                if cells := reader.read(line):
                    runs[-1].add(cells)
            except ValueError as error:
                sink.skip(path, number, str(error))
    for run in runs:
        run.rows.finish()
    if not runs:
        raise GputimeError(f"{path} has no table of a trace.", "Record with `--print-gpu-trace`.")
    if source.is_cut_off:
        sink.cut_off(path)
    sink.epochs_ns.add(None)
    sink.writer.start_no_later_than(0)
    sink.note(
        "rounded",
        "nvprof rounded these times and sizes to print them.",
        "For exact values, open the file that `nvprof -o FILE` writes.",
    )


class _Run:
    def __init__(self, sink: Sink, application: re.Match[str] | None) -> None:
        pid, command = (int(application[1]), application[2].split()) if application else (None, [])
        self.rows = RecordBatches(sink, sink.new_process(pid, command))
        self.has_gpu_work = False
        self._devices: dict[tuple[str, str], int] = {}

    def add(self, cells: Cells) -> None:
        name, correlation = cells.get("Name", ""), _whole(cells.get("Correlation_ID"))
        if numbered := _NUMBERED.fullmatch(name):
            name, correlation = numbered[1], int(numbered[2])
        migration = _MIGRATION.match(name)
        if name.startswith("[") and not (migration or name.startswith("[CUDA mem")):
            return  # page faults and NVTX edges
        start, duration = (_scaled(cells.get(each), NS_PER_UNIT) for each in ("Start", "Duration"))
        if start is None or duration is None or not name:
            raise ValueError("it lacks a start, a duration or a name")
        row: dict[str, Any] = {
            "start_ns": start,
            "end_ns": start + duration,
            "correlation": correlation,
        }
        if "Grid X" not in cells and (call := _CALL.match(name)):
            self.rows.add("calls", row | {"name": call[0], "correlation": None})
            return

        row |= {"device": self._device(cells), "context": _whole(cells.get("Context"))}
        row["stream"] = _whole(cells.get("Stream"))
        size = _scaled(cells.get("Size"), _BYTES_PER_UNIT)
        source, destination = (
            kind_in_cell(cells.get(side)) for side in ("SrcMemType", "DstMemType")
        )
        if copy := _COPY.match(name) or migration:
            row |= {
                "direction": copy[1],
                "source_memory": source,
                "destination_memory": destination,
            }
            if migration:
                row |= {"cause": "unknown"}
                size = _scaled(cells.get("Unified Memory"), _BYTES_PER_UNIT)
            self.rows.add("copies", row | {"bytes": size})
        elif name.startswith("[CUDA memset"):
            self.rows.add("memsets", row | {"bytes": size, "memory": source})
        else:
            self.rows.add("kernels", row | {"name": demangle(name)} | _launch_sizes(cells))
        self.has_gpu_work = True

    def _device(self, cells: Cells) -> int:
        """Returns the row's device number.

        Text logs cut the number off a long device name. Then each context counts as a device.
        """
        text = cells.get("Device", "")
        numbered = re.fullmatch(r"(.*?) ?\((\d{1,4})\)?", text)
        key = (text, "" if numbered else cells.get("Context", ""))
        if key not in self._devices:
            without_context = (id for (name, _), id in self._devices.items() if name == text)
            known = next(without_context, None) if "Context" not in cells else None
            id = int(numbered[2]) if numbered else len(set(self._devices.values()))
            self._devices[key] = id if known is None else known
            self.rows.add(
                "devices",
                {"device": self._devices[key], "name": (numbered[1] if numbered else text) or None},
            )
        return self._devices[key]


def _launch_sizes(cells: Cells) -> dict[str, int | None]:
    sizes = {
        f"{part.lower()}_{axis.lower()}": _whole(cells.get(f"{part} {axis}"))
        for part in ("Grid", "Block")
        for axis in "XYZ"
    }
    return sizes | {
        "registers": _whole(cells.get("Registers Per Thread")),
        "static_shared_bytes": _scaled(cells.get("Static SMem"), _BYTES_PER_UNIT),
        "dynamic_shared_bytes": _scaled(cells.get("Dynamic SMem"), _BYTES_PER_UNIT),
    }


def _scaled(cell: str | None, units: dict[str, int]) -> int | None:
    if cell is None:
        return None
    quantity = _QUANTITY.fullmatch(cell)
    if not quantity or quantity[2].lower() not in units:
        raise ValueError(f"{cell[:40]!r} is not a number with a unit")
    return round(Decimal(quantity[1]) * units[quantity[2].lower()])


def _whole(cell: str | None) -> int | None:
    """Parses an integer, also from "NAME (7)", which is how a stream with an NVTX name prints."""
    found = re.fullmatch(r"(\d{1,18})(?:\.0*)?|.*\((\d{1,18})\)", cell or "")
    return int(found[1] or found[2]) if found else None
