"""The report's tables."""

from collections.abc import Iterator
from dataclasses import replace

from gputime.analyses.origins.lines import SourceLine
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
from gputime.reports.kernel_lines_text import kernel_lines_table
from gputime.reports.memory_text import memory_tables, tensor_tables, unified_memory_tables
from gputime.reports.openacc_text import openacc_tables
from gputime.reports.range_names import is_worth_a_row, range_title
from gputime.reports.ranks_text import collective_table
from gputime.reports.report import Report
from gputime.reports.step_tables import breakdown_table, step_tables
from gputime.reports.tables import Row, Table
from gputime.symbols.spelling import without_signature
from gputime.units import format_bytes, format_share, format_time, listed

_FIGURES = ("Total", "Calls", "Mean", "Median", "Min", "Max")
_LEAST_NEEDED = ("Min", "Mean", "Max")
_NEARLY_ALL = 0.8


def summary_tables(report: Report, sort: str, brief: bool) -> list[Table]:
    layers = [breakdown_table(report.breakdown, 3)] if report.breakdown else []
    if report.step:
        first = [*layers, *step_tables(report.step, bool(layers), sort, brief)]
        return [*first, *_specialised_tables(report, brief), *_memory_tables(report)]
    shared = ("Share", *_FIGURES)
    work = [_gpu_row(row) for row in report.gpu if row.kind != "migration"]
    lines = list(map(_line_row, report.source_lines or []))
    return [
        Table("GPU work", shared, work, 4, _LEAST_NEEDED, True),
        *_specialised_tables(report, brief),
        *(replace(each, weight=2) for each in layers),
        Table("Source lines", ("Share", "GPU time", "Launches"), lines, 2),
        Table("CUDA calls", shared, list(map(_call_row, report.calls)), 2, _LEAST_NEEDED),
        Table(
            "Ranges",
            ("GPU time", "Total", "Calls", "Mean", "Median", "Max"),
            list(_range_rows(report, sort, brief)),
            2,
            _LEAST_NEEDED[1:],
        ),
        *_memory_tables(report),
    ]


def _specialised_tables(report: Report, brief: bool) -> list[Table]:
    tables = [
        kernel_lines_table(report.kernel_lines, brief),
        *counter_tables(report.counters, report.run.metrics, brief),
        *sample_tables(report.samples),
        collective_table(
            report.collectives,
            report.step is not None,
            len({each.process for each in report.accounting}) > 1,
        ),
    ]
    if report.selection.keeps_all_work:
        tables += [
            *tensor_tables(report.tensor_memory),
            *openacc_tables(report.openacc),
            *unified_memory_tables(report.unified_memory),
        ]
    return tables


def _memory_tables(report: Report) -> list[Table]:
    return list(memory_tables(report.memory)) if report.selection.keeps_all_work else []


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
    remark = ""
    if row.total_ns is None:
        remark = "not ended" if row.calls else "captured in a graph"
    return Row([format_time(row.gpu_ns), total, calls, mean, median, longest], name, remark)


def _range_rows(report: Report, sort: str, brief: bool) -> Iterator[Row]:
    ranges = report.ranges
    if sort == "total":
        ranges = sorted(ranges, key=lambda row: -(row.gpu_ns or 0))
    all_ns = sum(each.total_ns or 0 for each in report.gpu)
    seen = set()
    for row in ranges:
        if brief and not is_worth_a_row(row.name, row.domain, row.gpu_ns, all_ns):
            continue
        if brief and row.domain == xla.RANGE_DOMAIN:
            # XLA compiles a function again for each shape of its inputs.
            function = range_title(row.name, row.domain)
            remark = "compiled again by XLA" if function in seen else "compiled by XLA"
            seen.add(function)
            yield replace(_range_row(row), name=function, remark=remark)
        else:
            yield _range_row(row)
