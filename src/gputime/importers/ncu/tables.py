"""Reads what ncu prints: its details and raw pages, as text or as CSV, amid the program's own output."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from gputime.importers.ncu.launches import Launch, store
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.spreadsheet import DELIMITERS, Notation, split_cells
from gputime.importers.shared.text_source import TextSource

_ABOUT_THE_LAUNCH = {
    "id", "process id", "process name", "host name", "kernel name", "kernel time", "context", "stream",
    "block size", "grid size", "device", "cc",
}  # fmt: skip
_PROCESS = re.compile(r"\s*\[(\d{1,10})\] (.+)@\S+\s*")
_SIZES = r"\((\d{1,10}), ?(\d{1,10}), ?(\d{1,10})\)"
_PLACE = re.compile(
    r", Context (?P<context>\d{1,18}), Stream (?P<stream>\d{1,18})"
    r"(?:, Device (?P<device>\d{1,4}))?(?:, CC (?P<capability>[\d.]+))?\s*$"
)
_SHAPE_OR_DATE = re.compile(rf"(?: {_SIZES}x{_SIZES}|, \d{{4}}-\w{{3}}-\d\d [\d:]+)$")
_UNIT = re.compile(
    r"%|[numµ]?s(econd)?|[KMGT]?(byte|[hH]z)|(cycle|inst|thread|warp|block|sector|request|register|branches|SM)|\w+(/\w+)+"
)
_NUMBER = re.compile(r"-?[\d.,']*\d[\d.,' ]*(e[-+]?\d+)?", re.IGNORECASE)
_NAME_OF_THE_GPU = "device__attribute_display_name"
_LONGEST_TAIL = 200


class _Reading(NamedTuple):
    line: int
    launch: Launch
    name: str = ""  # empty where the row only says that there was a launch
    unit: str = ""
    value: str = ""
    fault: str | None = None


_Reader = Callable[[TextSource], Iterator[_Reading]]


def is_ncu_csv(text: str) -> bool:
    return any(map(_csv_header, text.split("\n")))


def is_ncu_text(text: str) -> bool:
    return ", Context " in text and any(
        _PLACE.search(line[-_LONGEST_TAIL:]) for line in text.split("\n")
    )


def import_ncu_csv(path: Path, sink: Sink) -> None:
    _import(path, sink, _csv_readings)


def import_ncu_text(path: Path, sink: Sink) -> None:
    _import(path, sink, _text_readings)


def _import(path: Path, sink: Sink, reader: _Reader) -> None:
    # ncu prints numbers in the user's locale, and groups their digits.
    notation = Notation.of(each.value for each in reader(TextSource(path)))
    source = TextSource(path, sink.progress)
    store(_launches(reader(source), notation, path, sink), sink)
    if source.is_cut_off:
        sink.cut_off(path)
    sink.note(
        "rounded",
        "ncu rounded these values to print them.",
        "For exact ones, open its .ncu-rep file.",
    )


def _launches(
    readings: Iterator[_Reading], notation: Notation, path: Path, sink: Sink
) -> Iterator[Launch]:
    launch = None
    for reading in readings:
        if reading.fault:
            sink.skip(path, reading.line, reading.fault)
            continue
        if launch and reading.launch is not launch:
            yield launch
        launch = reading.launch
        value = re.sub(r" ?[({].*", "", reading.value)  # which lists or counts the instances
        if reading.name == _NAME_OF_THE_GPU:
            launch.gpu_name = reading.value
        elif reading.name and _NUMBER.fullmatch(value[:_LONGEST_TAIL]):
            try:
                launch.add_metric(reading.name, float(notation.number(value)), reading.unit)
            except ValueError as error:
                sink.skip(path, reading.line, str(error))
    if launch:
        yield launch


def _csv_header(line: str) -> tuple[str, list[str]] | None:
    if "kernel name" not in line[:1000].lower():
        return None
    for delimiter in DELIMITERS:
        names = split_cells(line, delimiter)
        if {"id", "process id", "kernel name", "stream"} <= {each.lower() for each in names}:
            return delimiter, names
    return None


def _csv_readings(source: TextSource) -> Iterator[_Reading]:
    header, units, launch, launch_id = None, dict[str, str](), Launch(""), None
    for number, line in enumerate(source.lines(), 1):
        if found := _csv_header(line):
            header, units, launch_id = found, {}, None
        if found or not header or line.count(header[0]) < 2:
            continue
        delimiter, names = header
        values = split_cells(line, delimiter)
        cells = dict(zip(names, values, strict=False))
        row = {name.lower(): cell for name, cell in cells.items()}
        if not row.get("id"):
            units = units or {name: cell for name, cell in cells.items() if cell}  # on the raw page
            continue
        if not row["id"][0].isdigit():
            continue
        if (
            line.count('"') % 2
            or not row.get("kernel name")
            or any(values[len(names) :])
            or ("metric value" not in row and (len(values) < len(names) or "Metric Value" in names))
        ):
            yield _Reading(number, launch, fault="its cells do not fit the header")
            continue
        if row["id"] != launch_id:
            launch, launch_id = _csv_launch(row), row["id"]
        if "metric name" in row:
            yield _Reading(
                number,
                launch,
                row["metric name"],
                row.get("metric unit", ""),
                row.get("metric value", ""),
            )
            continue
        yield _Reading(number, launch)
        for name in (each for each in cells if each.lower() not in _ABOUT_THE_LAUNCH):
            yield _Reading(number, launch, name, units.get(name, ""), cells[name])


def _csv_launch(row: dict[str, str]) -> Launch:
    def whole(name: str) -> int | None:
        found = re.fullmatch(
            r"(\d{1,18})([.,]0*)?", re.sub(r"[,.' ](?=\d{3}\b)", "", row.get(name, ""))
        )
        return int(found[1]) if found else None

    launch = Launch(
        row["kernel name"], whole("process id"), row.get("process name"), whole("device")
    )
    launch.capability = row.get("cc", "")
    launch.columns = {"context": whole("context"), "stream": whole("stream")}
    for part in ("grid", "block"):
        if sizes := re.fullmatch(_SIZES, row.get(f"{part} size", "")):
            launch.add_shape(part, map(int, sizes.groups()))
    return launch


def _text_readings(source: TextSource) -> Iterator[_Reading]:
    process, launch, is_in_table = None, None, False
    for number, line in enumerate(source.lines(), 1):
        words = line.split()
        if found := _PROCESS.fullmatch(line[:1000]):
            process, launch = found, None
        elif place := _PLACE.search(line, max(0, len(line) - _LONGEST_TAIL)):
            launch, is_in_table = _text_launch(line[: place.start()].strip(), place, process), False
            yield _Reading(number, launch)
        elif words and set("".join(words)) == {"-"}:
            is_in_table = True
        elif words and words[0] in ("Section:", "INF", "OPT", "WRN", "ERR"):
            is_in_table = False
        elif launch and is_in_table and len(words) > 1 and not line.startswith("=="):
            if words[0] == _NAME_OF_THE_GPU:
                yield _Reading(number, launch, words[0], value=" ".join(words[1:]))
                continue
            *label, value = words
            unit = label.pop() if len(label) > 1 and _is_unit(label[-1], line) else ""
            yield _Reading(number, launch, " ".join(label), unit, value)


def _is_unit(word: str, line: str) -> bool:
    """A label may end in SM too, but no wide space comes before that."""
    return bool(_UNIT.fullmatch(word)) and (word != "SM" or "  SM" in line or "SMs" in line)


def _text_launch(name: str, place: re.Match[str], process: re.Match[str] | None) -> Launch:
    shape = _SHAPE_OR_DATE.search(name, max(0, len(name) - _LONGEST_TAIL))
    launch = Launch(name[: shape.start()] if shape else name)
    launch.device, launch.capability = int(place["device"] or 0), place["capability"] or ""
    launch.columns = {"context": int(place["context"]), "stream": int(place["stream"])}
    if process:
        launch.pid, launch.program = int(process[1]), process[2]
    if shape and shape[1]:
        launch.add_shape("grid", map(int, shape.groups()[:3]))
        launch.add_shape("block", map(int, shape.groups()[3:]))
    return launch
