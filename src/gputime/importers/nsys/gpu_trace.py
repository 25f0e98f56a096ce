"""Reads what `nsys stats --report cuda_gpu_trace --format csv` writes, amid its other output."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from gputime.importers.shared.batches import RecordBatches
from gputime.importers.shared.memory_kinds import kind_in_cell
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.spreadsheet import DELIMITERS, Notation, split_cells
from gputime.importers.shared.text_source import TextSource
from gputime.symbols.demangle import demangle
from gputime.units import NS_PER_UNIT

_TIME_UNITS = NS_PER_UNIT | {"μs": 10**3, "nsec": 1, "usec": 10**3, "msec": 10**6, "sec": 10**9}
_SIZE_UNITS = {
    "b": 1,
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "kib": 1 << 10,
    "mib": 1 << 20,
    "gib": 1 << 30,
}
_HEADING = re.compile(r"(.*?)\s*(?:\((.*)\))?")
_NEEDED = {"start", "duration", "corrid", "grdx", "name"}
_SHAPE = {
    f"{ours}_{axis}": f"{theirs}{axis}"
    for ours, theirs in (("grid", "grd"), ("block", "blk"))
    for axis in "xyz"
}
_COPY = re.compile(
    r"\[CUDA (memcpy|Unified Memory memcpy) (\w)(?:\w*-to-|to)(\w)\w*\]", re.IGNORECASE
)
_DEVICE = re.compile(r"(.*?) ?\((\d{1,4})\)")
_LONGEST_HEADER = 2000


class _Header(NamedTuple):
    delimiter: str
    names: list[str]
    units: dict[str, str]


class _Row(NamedTuple):
    line: int
    header: _Header
    cells: dict[str, str]
    fault: str | None


def is_gpu_trace(text: str) -> bool:
    return any(map(_header, text.split("\n")))


def import_gpu_trace(path: Path, sink: Sink) -> None:
    def numbers_of(row: _Row) -> Iterator[str]:
        return (cell for name, cell in row.cells.items() if name in row.header.units)

    first = next(_rows(TextSource(path)), None)
    cells = (cell for row in _rows(TextSource(path)) for cell in numbers_of(row))
    notation = Notation.of(cells, first.header.delimiter if first else ",")
    source, batches, devices = (
        TextSource(path, sink.progress),
        RecordBatches(sink, sink.new_process()),
        {},
    )
    for row in _rows(source):
        try:
            table, record = _record(row, notation)
        except ValueError as error:
            sink.skip(path, row.line, str(error))
            continue
        if device := _DEVICE.fullmatch(row.cells.get("device", "")):
            record["device"] = int(device[2])
            devices[record["device"]] = device[1] or None
        batches.add(table, record)
    for number, name in devices.items():
        batches.add("devices", {"device": number, "name": name})
    batches.finish()
    if source.is_cut_off:
        sink.cut_off(path)
    sink.epochs_ns.add(None)
    sink.note(
        "rounded",
        "nsys rounded the sizes to print them.",
        "For exact values, open its .sqlite file.",
    )


def _header(line: str) -> _Header | None:
    if len(line) > _LONGEST_HEADER or "grdx" not in line.lower():
        return None
    for delimiter in DELIMITERS:
        parts = [
            found
            for each in split_cells(line.lower(), delimiter)
            if (found := _HEADING.fullmatch(each))
        ]
        if {each[1] for each in parts} >= _NEEDED:
            return _Header(
                delimiter,
                [each[1] for each in parts],
                {each[1]: each[2] for each in parts if each[2]},
            )
    return None


def _rows(source: TextSource) -> Iterator[_Row]:
    header = None
    for number, line in enumerate(source.lines(), 1):
        if found := _header(line):
            header = found
        elif line.startswith("Processing ["):  # the next of several reports
            header = None
        elif header and line.count(header.delimiter) > 1:
            cells, fault = split_cells(line, header.delimiter), None
            named = {name: cell for name, cell in zip(header.names, cells, strict=False) if cell}
            if line.count('"') % 2:
                fault = "it is cut off inside a quote"
            elif any(cells[len(header.names) :]):
                fault = "it has more cells than the header"
            if re.search(r"\d", named.get("start", "")) or (
                "name" in named and "duration" in named
            ):
                yield _Row(number, header, named, fault)


def _record(row: _Row, notation: Notation) -> tuple[str, dict[str, Any]]:
    cells = row.cells

    def whole(name: str) -> int | None:
        cell = cells.get(name, "")
        named = re.fullmatch(r".*\((\d{1,18})\)", cell)  # a stream may have an NVTX name
        return (
            int(named[1]) if named else int(notation.number(cell)) if cell[:1].isdigit() else None
        )

    def scaled(name: str, units: dict[str, int]) -> int | None:
        if name not in cells:
            return None
        if (unit := row.header.units.get(name, "b")) not in units:
            raise ValueError(f"the unit of its column {name!r} is not known")
        number: Decimal = notation.number(cells[name])
        if name == "start" and int(number.as_tuple().exponent) > 0:
            raise ValueError(f"{cells[name]!r} has lost its last digits to a spreadsheet")
        return round(number * units[unit])

    if row.fault:
        raise ValueError(row.fault)
    start, duration, name = (
        scaled("start", _TIME_UNITS),
        scaled("duration", _TIME_UNITS),
        cells.get("name"),
    )
    if start is None or duration is None or not name:
        raise ValueError("it lacks a start, a duration or a name")
    work = {
        "start_ns": start,
        "end_ns": start + duration,
        "correlation": whole("corrid"),
        "context": whole("ctx"),
        "stream": whole("strm"),
    }
    source, destination = (kind_in_cell(cells.get(each, "")) for each in ("srcmemkd", "dstmemkd"))
    if copy := _COPY.match(name):
        return "copies", work | {
            "direction": f"{copy[2].upper()}to{copy[3].upper()}",
            "bytes": scaled("bytes", _SIZE_UNITS),
            "source_memory": source,
            "destination_memory": destination,
            "cause": None if copy[1].lower() == "memcpy" else "unknown",
        }
    if name.lower().startswith("[cuda memset"):
        return "memsets", work | {
            "bytes": scaled("bytes", _SIZE_UNITS),
            "memory": source or destination,
        }
    # Shared memory is left out, since thousandths of a megabyte are too coarse for an occupancy.
    shape = {ours: whole(theirs) for ours, theirs in _SHAPE.items()}
    return "kernels", work | shape | {"name": demangle(name), "registers": whole("reg/trd")}
