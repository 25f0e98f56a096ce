"""The report's tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gputime.analyses.totals.lines import SourceLine
from gputime.analyses.totals.tables import (
    START_UP_ROW,
    CallSummary,
    GpuSummary,
    NameTotals,
    RangeSummary,
)
from gputime.frameworks import xla
from gputime.model.source_lines import Place
from gputime.reports.counters_text import counter_tables, sample_tables
from gputime.reports.memory_text import memory_tables, unified_memory_tables
from gputime.reports.openacc_text import openacc_tables
from gputime.reports.report import Report
from gputime.reports.tables import Row, Table
from gputime.symbols.spelling import without_signature
from gputime.units import format_bytes, format_share, format_time, listed

_FIGURES = ("Total", "Calls", "Mean", "Median", "Min", "Max")
_LEAST_NEEDED = ("Min", "Mean", "Max")
_NEARLY_ALL = 0.8


def summary_tables(report: Report, brief: bool) -> list[Table]:
    shared = ("Share", *_FIGURES)
    work = [_gpu_row(row) for row in report.gpu if row.kind != "migration"]
    ranges = _brief_range_rows(report.ranges) if brief else map(_range_row, report.ranges)
    is_unfiltered = report.selection.keeps_all_work
    return [
        Table("GPU work", shared, work, 4, _LEAST_NEEDED, True),
        *counter_tables(report.counters, report.run.metrics, brief),
        *sample_tables(report.samples),
        *(openacc_tables(report.openacc) if is_unfiltered else []),
        *(unified_memory_tables(report.unified_memory) if is_unfiltered else []),
        Table(
            "Source lines",
            ("Share", "GPU time", "Launches"),
            list(map(_line_row, report.source_lines or [])),
            2,
        ),
        Table("CUDA calls", shared, list(map(_call_row, report.calls)), 2, _LEAST_NEEDED),
        Table(
            "Ranges",
            ("GPU time", "Total", "Calls", "Mean", "Median", "Max"),
            list(ranges),
            2,
            _LEAST_NEEDED[1:],
        ),
        *(memory_tables(report.memory) if is_unfiltered else []),
    ]


def _figures(row: NameTotals) -> list[str]:
    times = (row.mean_ns, row.median_ns, row.min_ns, row.max_ns)
    return [format_time(row.total_ns), f"{row.calls:,}", *map(format_time, times)]


def _gpu_row(row: GpuSummary) -> Row:
    remark = format_bytes(row.bytes) if row.bytes is not None else ""
    if row.elapsed_ns is not None and row.elapsed_ns < _NEARLY_ALL * (row.total_ns or 0):
        remark += f" {format_time(row.elapsed_ns)} elapsed"
    if row.bytes_per_s is not None:
        remark += f" {format_bytes(row.bytes_per_s)}/s"
    if row.pageable_bytes and 2 * row.pageable_bytes > (row.bytes or 0):
        remark += ", pageable"
    return Row([format_share(row.share), *_figures(row)], row.name, remark.strip())


def _line_row(row: SourceLine) -> Row:
    name = "PyTorch's backward pass" if row.backward else "(no line of yours)"
    remark = ""
    if row.file:
        name = str(Place(row.file, row.line, row.function))
        remark = without_signature(row.function or "")[:40] + (", backward" if row.backward else "")
    return Row(
        [format_share(row.share), format_time(row.total_ns), f"{row.launches:,}"], name, remark
    )


def _call_row(row: CallSummary) -> Row:
    remarks = [f"{row.errors:,} failed"] if row.errors else []
    if row.by_library:
        remarks.append(f"{sum(row.by_library.values()):,} by {listed(list(row.by_library), 2)}")
    remark = "see --unfold" if row.name == START_UP_ROW else ", ".join(remarks)
    return Row([format_share(row.share), *_figures(row)], row.name, remark)


def _range_row(row: RangeSummary) -> Row:
    name = f"{row.domain}:{row.name}" if row.domain else row.name
    total, calls, mean, median, _, longest = _figures(row)
    if row.is_mark:
        return Row(["-", "-", calls, "-", "-", "-"], name, "mark")
    remark = "not ended" if row.total_ns is None else ""
    return Row([format_time(row.gpu_ns), total, calls, mean, median, longest], name, remark)


def _brief_range_rows(ranges: Sequence[RangeSummary]) -> Iterator[Row]:
    """Yields a row for each of the user's ranges, and for each XLA range that runs a function.

    XLA compiles a function again for each shape of its inputs, so a function may have several rows.
    """
    seen = set()
    for row in ranges:
        if row.domain != xla.RANGE_DOMAIN:
            yield _range_row(row)
        elif row.gpu_ns and (function := xla.function_run_in(row.name)):
            remark = "compiled again by XLA" if function in seen else "compiled by XLA"
            seen.add(function)
            yield replace(_range_row(row), name=function, remark=remark)
