"""nvprof's summary: groups of rows under one set of columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from gputime.cuda.calls import is_driver_call
from gputime.cuda.ids import nvprof_call_id
from gputime.nvprof.layout import Column, Raw, Style, header_lines, row_line
from gputime.nvprof.names import work_name
from gputime.nvprof.numbers import TIME
from gputime.nvprof.rows import CALLS, WORK, OpenAccEvent
from gputime.profile.profile import Profile

TOTALS = "count(*), sum(end_ns - start_ns), min(end_ns - start_ns), max(end_ns - start_ns)"
_GPU = "GPU activities"
_FIGURES = {"Time": "total_ns", "Avg": "mean_ns", "Min": "min_ns", "Max": "max_ns"}


@dataclass
class Totals:
    calls: int
    total_ns: int
    min_ns: int
    max_ns: int

    @property
    def mean_ns(self) -> int:
        return self.total_ns // self.calls


class Group(dict[str, Totals]):
    def __init__(self, title: str, absence: str = "") -> None:
        self.title = title
        self.absence = absence  # what is said in its place when it is empty

    def add(self, name: str, calls: int, total_ns: int, min_ns: int, max_ns: int) -> None:
        own = self.setdefault(name, Totals(0, 0, min_ns, max_ns))
        own.calls += calls
        own.total_ns += total_ns
        own.min_ns, own.max_ns = min(own.min_ns, min_ns), max(own.max_ns, max_ns)

    def add_one(self, name: str, ns: int) -> None:
        self.add(name, 1, ns, ns, ns)


def gpu_group(process: Profile, style: Style, device: int | None = None) -> Group:
    group = Group(_GPU, "No kernels were profiled.")
    rows = process.rows(
        f"""SELECT kind, name, symbol, {TOTALS} FROM {WORK} WHERE {"true" if device is None else f"device = {device}"}
            GROUP BY kind, name, symbol ORDER BY kind = 'kernel', symbol, name"""
    )
    for kind, name, symbol, *totals in rows:
        group.add(work_name(kind, name, symbol, style.demangles), *totals)
    return group


def api_group(process: Profile) -> Group:
    group = Group("API calls", "No API activities were profiled.")
    rows = process.rows(f"SELECT name, {TOTALS} FROM {CALLS} GROUP BY name ORDER BY min(start_ns)")
    # Of calls with equal totals, nvprof lists the driver's first, and then the runtime's by their ids.
    rows.sort(
        key=lambda row: 0 if is_driver_call(row[0] or "") else nvprof_call_id(row[0] or "") or 1
    )
    for name, *totals in rows:
        group.add(name, *totals)
    return group


def openacc_group(events: Iterable[OpenAccEvent], is_exclusive: bool) -> Group:
    group = Group("OpenACC (excl)" if is_exclusive else "OpenACC (incl)")
    own_ns: list[tuple[str, list[int]]] = []
    open_events: dict[int | None, list[tuple[int, list[int]]]] = {}
    for event in events:
        around = open_events.setdefault(event.thread, [])
        while around and around[-1][0] < event.end_ns:
            around.pop()
        ns = [event.end_ns - event.start_ns]
        if around and is_exclusive:
            around[-1][1][0] -= ns[0]
        around.append((event.end_ns, ns))
        own_ns.append((event.name, ns))
    for name, (each,) in own_ns:
        group.add_one(name, max(0, each))
    return group


def summary_lines(groups: Sequence[Group], style: Style) -> Iterator[str]:
    # Each column's unit suits the first group alone.
    of_a_range = groups[0].title == "Range"
    candidates = (each for each in groups if each and (each.title == _GPU or not of_a_range))
    leading = next(candidates, Group(""))
    time, avg, least, most = (
        Column(
            title,
            8,
            TIME,
            style.unit_for(TIME, max(map(attrgetter(figure), leading.values()), default=0)),
        )
        for title, figure in _FIGURES.items()
    )
    columns = [
        Column("Type", 16),
        Column("Time(%)", 7, unit="%"),
        time,
        Column("Calls", 8),
        avg,
        least,
        most,
        Column("Name"),
    ]
    has_header = False
    for group in groups:
        if not group and group.absence:
            yield group.absence
        if group and not has_header:
            has_header = True
            yield from header_lines(columns, style, style.has_unit_row)
        whole_ns = sum(each.total_ns for each in group.values())
        for place, (name, each) in enumerate(
            sorted(group.items(), key=lambda item: -item[1].total_ns)
        ):
            share = 100 * each.total_ns / whole_ns if whole_ns else 0
            if style.csv:
                title, percent = group.title + (":" if group.title == "Range" else ""), f"{share:f}"
            else:
                title = f"{group.title}:" if place == 0 else ""
                percent = f"{share:.2f}" if style.has_unit_row else f"{share:.2f}%"
            figures = (each.total_ns, each.calls, each.mean_ns, each.min_ns, each.max_ns)
            cells = (title, Raw(percent), *figures, name)
            yield row_line(
                columns,
                {column.title: cell for column, cell in zip(columns, cells, strict=True)},
                style,
            )
