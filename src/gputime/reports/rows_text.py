"""Query results and traces for a terminal. Both are printed as they come, however many."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from rich.cells import cell_len

from gputime.analyses.trace import Trace
from gputime.profile.profile import Result
from gputime.reports.names import launch_shape, short_names
from gputime.reports.terminal import printable
from gputime.units import format_bytes, format_time

_ROWS_MEASURED = 1000
_WIDEST_PADDING = 100


def result_lines(result: Result) -> Iterator[str]:
    rows = iter(result.rows)
    first = list(islice(rows, _ROWS_MEASURED))
    columns = [[name, *(row[place] for row in first)] for place, name in enumerate(result.columns)]
    widths = [
        min(_WIDEST_PADDING, max(cell_len(_cell(each)) for each in column)) for column in columns
    ]
    numeric = [
        any(isinstance(each, int | float | Decimal) for each in column) for column in columns
    ]
    for row in chain([result.columns], first, rows):
        cells = []
        for value, width, to_right in zip(row, widths, numeric, strict=True):
            text = _cell(value)
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if to_right else text + padding)
        yield "  ".join(cells)


def trace_lines(trace: Trace, width: int, full_names: bool) -> Iterator[str]:
    short = {} if full_names else short_names(map(printable, trace.names), max(24, width - 70))
    yield f"{'Start ms':>14}  {'Duration':>8}  {'Kind':<6}  {'Where':<14}  Name"
    for row in trace.events.rows:
        event = dict(zip(trace.events.columns, row, strict=True))
        start = (
            "-" if event["start_ns"] is None else f"{Decimal(event['start_ns']).scaleb(-6):,.6f}"
        )
        name = printable(event["name"])
        yield (
            f"{start:>14}  {format_time(event['duration_ns']):>8}  {event['kind']:<6}  "
            f"{_place(event):<14}  {short.get(name, name)}  {printable(_detail(event))}"
        )


def _place(event: dict[str, Any]) -> str:
    if event["kind"] in ("kernel", "copy", "memset", "graph"):
        return (
            f"p{event['process']} gpu{_cell(event['device'], '?')} s{_cell(event['stream'], '?')}"
        )
    return f"p{event['process']} t{_cell(event['thread'], '?')}"


def _detail(event: dict[str, Any]) -> str:
    if event["grid"] and event["block"]:
        return launch_shape(event["grid"], event["block"])
    if event["bytes"] is not None:
        return f"{format_bytes(event['bytes'])} {event['memory'] or ''}"
    return event["error"] or ""


def _cell(value: object, null: str = "NULL") -> str:
    return null if value is None else printable(str(value))
