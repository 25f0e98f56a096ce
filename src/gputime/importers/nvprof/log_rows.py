"""Splits the rows of nvprof's tables into cells. Which columns a table has depends on the run."""

import re
from typing import Protocol

from gputime.importers.shared.spreadsheet import DELIMITERS, split_cells

# Keyed by the CSV's column names. Numbers have a decimal point and a unit. Empty cells are absent.
Cells = dict[str, str]

_LONGEST_CELLS = 2000  # before the name
_QUANTITY = r"-|[\d.e+-]+ ?[a-zA-Zµ/]*"
_SHAPE = r"-|\(\d+ \d+ \d+\)"
_NAMED = r"-|\S+(?: \S+){0,5}?"
_TEXT_COLUMNS = {
    "Start": ("Start", _QUANTITY),
    "Duration": ("Duration", _QUANTITY),
    "Grid Size": ("Grid", _SHAPE),
    "Block Size": ("Block", _SHAPE),
    "Regs*": ("Registers Per Thread", r"-|\d+"),
    "SSMem*": ("Static SMem", _QUANTITY),
    "DSMem*": ("Dynamic SMem", _QUANTITY),
    "Size": ("Size", _QUANTITY),
    "Throughput": ("Throughput", r"\S+"),
    "SrcMemType": ("SrcMemType", r"\S+(?: Static)?"),
    "DstMemType": ("DstMemType", r"\S+(?: Static)?"),
    "Device": ("Device", _NAMED),
    "Context": ("Context", r"\S+"),
    "Stream": ("Stream", _NAMED),
    "Src Dev": ("Src Dev", _NAMED),
    "Src Ctx": ("Src Ctx", r"-|\d+"),
    "Dst Dev": ("Dst Dev", _NAMED),
    "Dst Ctx": ("Dst Ctx", r"-|\d+"),
    "Unified Memory": ("Unified Memory", r"-|PC \S+|[\d.e+-]+(?: ?[KMG]?B)?"),
    "Virtual Address": ("Virtual Address", r"-|0x\w+"),
    "Name": ("Name", r"[A-Za-z_\[(].*"),
}
_TEXT_HEADING = re.compile("|".join(map(re.escape, sorted(_TEXT_COLUMNS, key=len, reverse=True))))
_CSV_COLUMNS = {
    name.lower(): name
    for name in (
        *(name for name, _ in _TEXT_COLUMNS.values()),
        *(f"{part} {axis}" for part in ("Grid", "Block") for axis in "XYZ"),
        "Correlation_ID",
    )
}
_WHOLE_COLUMNS = re.compile(r"(Grid|Block) .|Context|Stream|Correlation_ID")


class RowReader(Protocol):
    def looks_like_row(self, line: str) -> bool: ...

    def read(self, line: str) -> Cells | None:
        """Returns the cells, or None for a row of units. Raises ValueError for a bad row."""


def reader_for(line: str) -> RowReader | None:
    """Returns a reader for a table's rows if this line is its header, and otherwise None."""
    if "uration" not in line.lower() or len(line) > _LONGEST_CELLS:
        return None
    for delimiter in DELIMITERS:
        cells = {cell.strip(" \"'").lower() for cell in line.split(delimiter)}
        if {"start", "duration"} <= cells and "grid size" not in cells:
            return _CsvRows(line, delimiter)
    return _TextRows(line) if re.match(r"[\s>]*Start\s+Duration\s", line) else None


class _TextRows:
    """Finds cells by their patterns and not by position, since pasting collapses the spaces."""

    def __init__(self, header: str) -> None:
        columns = [
            _TEXT_COLUMNS[name]
            for name in dict.fromkeys(_TEXT_HEADING.findall(" ".join(header.split())))
        ]
        self._names = [name for name, _ in columns]
        # Contexts and streams are numbers unless NVTX named them, and a GPU's name may end in one.
        numbered = [r"-|\d+" if name in ("Context", "Stream") else each for name, each in columns]
        self._rows = [
            re.compile(" ".join(f"({pattern})" for pattern in patterns))
            for patterns in (numbered, [each for _, each in columns])
        ]

    def looks_like_row(self, line: str) -> bool:
        return bool(re.match(r"[\s>]*[\d.e+]+ ?[mnuµ]?s\s", line[:100]))

    def read(self, line: str) -> Cells | None:
        line = " ".join(line.lstrip("> ").split())
        row = next(filter(None, (each.match(line[:_LONGEST_CELLS]) for each in self._rows)), None)
        if not row or self._names[-1:] != ["Name"]:
            raise ValueError("its cells do not fit the header")
        cells = {
            name: cell for name, cell in zip(self._names, row.groups(), strict=True) if cell != "-"
        }
        cells["Name"] = line[row.start(len(self._names)) :]
        for part in cells.keys() & {"Grid", "Block"}:
            cells |= {
                f"{part} {axis}": size
                for axis, size in zip("XYZ", cells[part][1:-1].split(), strict=True)
            }
        return cells


class _CsvRows:
    def __init__(self, header: str, delimiter: str) -> None:
        self._delimiter = delimiter
        self._names = [_CSV_COLUMNS.get(cell.lower(), "") for cell in self._split(header)]
        self._start = self._names.index("Start") if "Start" in self._names else 0
        self._units: list[str] = []

    def looks_like_row(self, line: str) -> bool:
        if line.count(self._delimiter) < 2:
            return False
        first = [*self._split(line), *[""] * len(self._names)][self._start]
        return bool(re.fullmatch(r"[mnuµ]?s|\d[\d.,' ]*(?:[eE][-+]?\d+)? ?(?:[mnuµ]?s)?", first))

    def read(self, line: str) -> Cells | None:
        cells = self._split(line)
        if line.count('"') % 2:
            raise ValueError("it is cut off inside a quote")
        if not cells[self._start][:1].isdigit():
            self._units = cells
            return None
        if any(cells[len(self._names) :]):
            raise ValueError("it has more cells than the header")
        units = [*self._units, *[""] * len(self._names)]
        return {
            name: self._normalised(name, cell, unit)
            for name, cell, unit in zip(self._names, cells, units, strict=False)
            if name and cell
        }

    def _split(self, line: str) -> list[str]:
        return split_cells(line, self._delimiter)

    def _normalised(self, name: str, cell: str, unit: str) -> str:
        """Undoes a spreadsheet's locale in a number, and appends the column's unit."""
        if _WHOLE_COLUMNS.fullmatch(name):
            return re.sub(r"(?<=\d)[,.' ](?=\d{3}\b)", "", cell)
        if not unit or not cell[0].isdigit():
            return cell
        number = re.sub(r"[' ]", "", cell)
        marks = re.findall(r"[.,]", number)
        if (
            marks == [","]
            and self._delimiter != ";"
            and re.fullmatch(r"[1-9]\d{0,2},\d{3}", number)
        ):
            raise ValueError(f"{cell!r} could have a decimal comma or a thousands separator")
        if len(marks) > 1 and marks[-1] == marks[-2]:
            raise ValueError(f"{cell!r} has lost its decimal point to a spreadsheet")
        whole, mark, fraction = number.rpartition(marks[-1]) if marks else (number, "", "")
        return re.sub(r"[.,]", "", whole) + ("." if mark else "") + fraction + unit
