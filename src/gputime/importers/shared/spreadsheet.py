"""Reads the cells and numbers of a CSV file that may have been through a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

DELIMITERS = ",;\t|"

_DECIMAL_COMMA = re.compile(
    r"-?(0,\d+|[\d.' ]*\d,(\d{1,2}|\d{4,})|\d{4,},\d+|[\d']+\.[\d.]+,\d+|\d{1,3}(\.\d{3}){2,})(e[-+]?\d+)?",
    re.I,
)
_DECIMAL_POINT = re.compile(
    r"-?(0\.\d+|[\d,' ]*\d\.(\d{1,2}|\d{4,})|\d{4,}\.\d+|[\d']+,[\d,]+\.\d+|\d{1,3}(,\d{3}){2,})(e[-+]?\d+)?",
    re.I,
)
_PLAIN = re.compile(
    r"[-+]?(\d{1,24}|\d{1,3}([,' ]\d{3}){1,7}|(?=\.\d))(\.\d{0,24})?(e[-+]?\d\d?)?", re.I
)
_SWAPPED = str.maketrans(",.", ".,")
_LONGEST_NUMBER = 64


def split_cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except (csv.Error, StopIteration):
        return []
    return [cell.strip().strip("'") for cell in cells]


@dataclass(frozen=True)
class Notation:
    """Whether a file's numbers have a decimal comma. `1,500` alone does not tell, but the others may."""

    has_decimal_comma: bool

    @classmethod
    def of(cls, cells: Iterable[str], delimiter: str = ",") -> Self:
        for cell in (each for each in cells if len(each) <= _LONGEST_NUMBER):
            if _DECIMAL_COMMA.fullmatch(cell):
                return cls(True)
            if _DECIMAL_POINT.fullmatch(cell):
                return cls(False)
        # A spreadsheet takes semicolons where the comma is the decimal mark.
        return cls(delimiter == ";")

    def number(self, cell: str) -> Decimal:
        """Raises ValueError for what is no number in this notation."""
        text = cell.translate(_SWAPPED) if self.has_decimal_comma else cell
        if not _PLAIN.fullmatch(text):
            raise ValueError(f"{cell[:40]!r} is not a number like the others in this file")
        return Decimal(re.sub(r"[,' ]", "", text))
