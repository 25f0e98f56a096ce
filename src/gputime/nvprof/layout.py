"""nvprof's tables, as text and as CSV."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gputime.nvprof.numbers import TIME, Scale, whole
from gputime.reports.terminal import printable


@dataclass(frozen=True)
class Style:
    prefix: str = "======== "
    csv: bool = False
    time_unit: str = "auto"
    demangles: bool = True

    @property
    def has_unit_row(self) -> bool:
        return self.csv or self.time_unit != "auto"

    def unit_for(self, scale: Scale, largest: float | None) -> str:
        is_chosen = scale is TIME and self.time_unit in TIME.units
        return self.time_unit if is_chosen else scale.unit_for(largest or 0)


class Raw(str):
    """A cell that is written as it is, with no quotes."""


@dataclass(frozen=True)
class Column:
    title: str
    width: int = 0  # 0: as wide as its title, and never cut
    scale: Scale | None = None
    unit: str = ""

    def text(self, value: Any, style: Style) -> str:
        if value is None:
            cell = "-"
        elif isinstance(value, str):
            cell = printable(value)[: self.width or None]
        elif not self.scale:
            cell = whole(value, self.width)
        elif style.has_unit_row:
            cell = self.scale.bare(value, self.unit, self.width)
        else:
            cell = self.scale.with_unit(value, self.width)
        return cell.rjust(self.width or len(self.title))

    def csv(self, value: Any) -> str:
        if value is None or isinstance(value, Raw):
            return value or ""
        if isinstance(value, str):
            return quoted(value)
        return self.scale.in_csv(value, self.unit) if self.scale else str(value)


def quoted(text: str) -> str:
    """nvprof left a quote inside a name as it was, which breaks the row."""
    return '"' + printable(text).replace('"', '""') + '"'


def header_lines(columns: Sequence[Column], style: Style, with_units: bool) -> Iterator[str]:
    if style.csv:
        yield ",".join(quoted(each.title) for each in columns)
    else:
        yield "  ".join(each.title.rjust(each.width) for each in columns)
    if with_units and style.csv:
        yield ",".join(each.unit for each in columns)
    elif with_units:
        yield "  ".join(each.unit.rjust(each.width or len(each.title)) for each in columns).rstrip()


def row_line(columns: Sequence[Column], row: Mapping[str, Any], style: Style) -> str:
    if style.csv:
        return ",".join(each.csv(row.get(each.title)) for each in columns)
    return "  ".join(each.text(row.get(each.title), style) for each in columns)


def table_lines(
    columns: Sequence[Column], rows: Iterable[Mapping[str, Any]], style: Style
) -> Iterator[str]:
    yield from header_lines(columns, style, style.has_unit_row)
    for row in rows:
        yield row_line(columns, row, style)
