"""nvprof's NVTX section: for each range, the work that was launched inside it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from gputime.exporters.batches import temporary_table
from gputime.nvprof.interval_totals import KeyedTotals, totals_in_intervals
from gputime.nvprof.layout import Style
from gputime.nvprof.names import work_name
from gputime.nvprof.rows import CALLS, RANGES, WORK
from gputime.nvprof.summary import TOTALS, Group, summary_lines
from gputime.profile.columns import Numbers
from gputime.profile.profile import Profile
from gputime.reports.terminal import printable

UNNAMED = "<unnamed>"
_COMPARED_CHARACTERS = 256

# Ranges that agree in their thread, their domain and the start of their name share one table.
_NUMBERED_RANGES = f"""(
    SELECT coalesce(thread, 0) AS thread, domain, name, start_ns, end_ns, dense_rank() OVER (
        ORDER BY coalesce(thread, 0), domain NULLS LAST, left(name, {_COMPARED_CHARACTERS})) AS table_number
    FROM {RANGES} WHERE kind <> 'mark' AND end_ns NOT NULL)"""
_LAUNCHES = f"""
    SELECT row_number() OVER (ORDER BY coalesce(thread, 0), start_ns, correlation) - 1 AS position,
           coalesce(thread, 0) AS thread, start_ns, end_ns - start_ns AS ns, name, correlation
    FROM {CALLS} SEMI JOIN {WORK} USING (correlation) WHERE start_ns NOT NULL"""


def nvtx_lines(
    process: Profile, style: Style, with_gpu: bool, with_api: bool, last: Sequence[Group]
) -> Iterator[str]:
    """Yields a table for each range name. The groups in `last` end every table."""
    markers, unended = process.row(f"SELECT count(*), count(*) - count(end_ns) FROM {RANGES}")
    if not markers:
        return
    prefix = style.prefix
    yield ""
    yield f"{prefix}NVTX result:"
    if unended:
        yield f"{prefix}Warning: Found {unended} invalid range marker(s)"
    names = dict(process.rows("SELECT thread, name FROM threads"))
    contents = _RangeContents(process, style)
    tables = process.rows(
        f"""SELECT thread, domain, table_number, min(name), {TOTALS}
            FROM {_NUMBERED_RANGES} GROUP BY ALL ORDER BY table_number"""
    )
    for thread, of_thread in groupby(tables, lambda row: row[0]):
        yield f'{prefix}  Thread "{printable(names.get(thread) or UNNAMED)}" (id = {thread})'
        for domain, of_domain in groupby(of_thread, lambda row: row[1]):
            yield f'{prefix}    Domain "{printable(domain or UNNAMED)}"'
            for _, _, number, name, *totals in of_domain:
                groups = [Group("Range")]
                groups[0].add(name, *totals)
                groups += [contents.gpu_group(number)] if with_gpu else []
                groups += [contents.api_group(number)] if with_api else []
                yield f'{prefix}      Range "{printable(name)}"'
                yield from summary_lines([*groups, *last], style)
                yield ""


class _RangeContents:
    """The totals of the launches inside each table's ranges, and of the GPU work that they led to."""

    def __init__(self, process: Profile, style: Style) -> None:
        ranges = process.arrays(
            f"SELECT table_number, thread, start_ns, end_ns FROM {_NUMBERED_RANGES}"
        )
        with temporary_table(process, _LAUNCHES) as table:
            launches = process.arrays(f"SELECT thread, start_ns FROM {table} ORDER BY position")
            self._call_names, calls = _by_position(process, table, "name")
            kinds, work = _by_position(
                process,
                f"""(SELECT position, work.end_ns - work.start_ns AS ns, kind <> 'kernel' AS is_transfer,
                            coalesce(nullif(symbol, ''), work.name) AS sort_name, kind, work.name, symbol
                     FROM {table} JOIN {WORK} AS work USING (correlation))""",
                "is_transfer, sort_name, kind, name, symbol",
            )
        self._work_names = [
            work_name(kind, name, symbol, style.demangles) for _, _, kind, name, symbol in kinds
        ]
        intervals = ranges["table_number"], *_owned_launches(ranges, launches)
        self._calls = totals_in_intervals(calls, *intervals)
        self._work = totals_in_intervals(work, *intervals)

    # The order of adding decides which of two rows with the same total time is printed first.

    def gpu_group(self, table_number: int) -> Group:
        group = Group("GPU activities", "No kernels were profiled in this range.")
        for name, _, *totals in self._work.rows_of(table_number):
            group.add(self._work_names[name], *totals)
        return group

    def api_group(self, table_number: int) -> Group:
        group = Group("API calls", "No API activities were profiled in this range.")
        for name, _, *totals in sorted(self._calls.rows_of(table_number), key=lambda row: row[1]):
            group.add(self._call_names[name][0], *totals)
        return group


def _by_position(process: Profile, table: str, columns: str) -> tuple[list[Any], KeyedTotals]:
    """Returns the sorted distinct values of the columns, and totals whose names index that list."""
    distinct = f"SELECT DISTINCT {columns} FROM {table}"
    is_same = (f"own.{each} IS NOT DISTINCT FROM known.{each}" for each in columns.split(", "))
    rows = process.arrays(
        f"""SELECT position, number, ns FROM {table} AS own
            JOIN (SELECT *, row_number() OVER (ORDER BY {columns}) - 1 AS number FROM ({distinct})) AS known
            ON {" AND ".join(is_same)}"""
    )
    return process.rows(f"{distinct} ORDER BY {columns}"), KeyedTotals.of(*rows.values())


def _owned_launches(
    ranges: Mapping[str, Numbers], launches: Mapping[str, Numbers]
) -> tuple[Numbers, Numbers]:
    """Returns the half-open interval of launches that each range owns. Launches are by thread and start.

    As in nvprof, a range owns the launches that its own thread starts inside it, both edges included.
    """
    lows, highs = (np.zeros(len(ranges["thread"]), np.int64) for _ in range(2))
    for thread in np.unique(ranges["thread"]).tolist():
        first, last = np.searchsorted(launches["thread"], [thread, thread + 1])
        starts, rows = launches["start_ns"][first:last], ranges["thread"] == thread
        lows[rows] = first + np.searchsorted(starts, ranges["start_ns"][rows], "left")
        highs[rows] = first + np.searchsorted(starts, ranges["end_ns"][rows], "right")
    return lows, highs
