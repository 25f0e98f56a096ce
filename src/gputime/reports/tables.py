"""Tables of figures with a name at the end of each row, cut to a budget of lines."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len
from rich.text import Text

from gputime.reports.names import elide, short_names
from gputime.reports.terminal import printable

_MIN_NAME_WIDTH = 36
_ROWS_PER_WEIGHT = 4
NOT_IN_BRIEF = 0  # the weight of a table that only --rows shows


@dataclass(frozen=True)
class Row:
    figures: Sequence[str]
    name: str
    remark: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Row]
    weight: int = 1  # its share of the lines, when they are short
    dropped_when_narrow: Sequence[str] = field(default_factory=tuple)
    has_kernel_names: bool = False

    def lines(self, count: int, width: int, full_names: bool) -> list[Text]:
        """A blank line, the headings, and the first `count` rows."""
        rows = self.rows[:count]
        widths = {
            place: max(len(heading), *(len(row.figures[place]) for row in rows))
            for place, heading in enumerate(self.headings)
        }
        for heading in self.dropped_when_narrow:
            if width - _span(widths) < _MIN_NAME_WIDTH and not full_names:
                del widths[self.headings.index(heading)]
        room = max(width - _span(widths), 12)

        def figures(cells: Sequence[str]) -> str:
            return "".join(f"{cells[place]:>{size}}  " for place, size in widths.items())

        shown = f" ({len(rows)} of {len(self.rows):,})" if len(rows) < len(self.rows) else ""
        lines = [Text(), Text(figures(self.headings) + self.title + shown, "bold")]
        for row, name in zip(rows, self._names(rows, room, full_names), strict=True):
            remark = row.remark and f"  {printable(row.remark)}"
            if not full_names and cell_len(name + remark) > room:
                remark = remark[: remark.rfind(", ")] if ", " in remark else remark
                name = elide(name, max(room - cell_len(remark), room // 2))
                remark = elide(remark, room - cell_len(name))
            lines.append(Text.assemble(figures(row.figures), name, (remark, "dim")))
        return lines

    def _names(self, rows: Sequence[Row], room: int, full_names: bool) -> list[str]:
        names = [printable(row.name) for row in rows]
        if full_names:
            return names
        if not self.has_kernel_names:
            return [elide(name, room) for name in names]
        # Rows that are not shown still tell which words are common, and so say little.
        context = (printable(row.name) for row in self.rows[len(rows) : 200])
        short = short_names([*names, *context], room)
        return [short[name] for name in names]


def share_lines(tables: Sequence[Table], lines: int) -> list[int]:
    """Divides `lines` lines of output among the tables, and returns each table's number of rows.

    Headings use up lines too. Rows are shared out by the tables' weights, and earlier tables win
    ties.
    """
    counts = [0] * len(tables)
    while True:
        wanting = [
            place
            for place, table in enumerate(tables)
            if counts[place] < min(len(table.rows), _ROWS_PER_WEIGHT * table.weight)
            and lines >= (1 if counts[place] else 3)
        ]
        if not wanting:
            return counts
        place = min(wanting, key=lambda place: counts[place] / tables[place].weight)
        lines -= 1 if counts[place] else 3
        counts[place] += 1


def _span(widths: dict[int, int]) -> int:
    return sum(widths.values()) + 2 * len(widths)
