"""Reports and query results for programs and spreadsheets."""

import csv
import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from decimal import Decimal
from itertools import chain
from typing import Any, TextIO

import msgspec

from gputime.analyses.origins.breakdown import Breakdown
from gputime.profile.profile import Result
from gputime.reports.report import Report
from gputime.reports.schema import REPORT, to_json
from gputime.reports.terminal import printable

REPORT_FORMAT_VERSION = 1

_TABLES = ("gpu", "source_lines", "calls", "ranges")
_CSV_COLUMNS = (
    "section", "name", "calls", "total_ns", "share", "mean_ns", "median_ns", "min_ns", "max_ns",
    "stddev_ns", "kind", "bytes", "pageable_bytes", "bytes_per_s", "errors", "domain", "gpu_ns",
    "file", "line", "function", "launches", "metric", "value", "unit",
)  # fmt: skip
_PART_COLUMNS = (
    "name", "gpu_ns", "share", "count", "forward_ns", "backward_ns", "file", "line", "function", "type",
    "inputs", "flops_per_s", "share_of_peak",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_report_json(report: Report, rows: int | None, stream: TextIO) -> None:
    content = to_json(report, REPORT)
    content |= {table: content[table] and content[table][: rows or None] for table in _TABLES}
    if step := content["step"]:
        step |= {table: step[table][: rows or None] for table in (*_TABLES, "operators")}
    if breakdown := content["breakdown"]:
        breakdown["rows"] = breakdown["rows"][: rows or None]
    write_json(content, stream)


def write_json(content: object, stream: TextIO, indent: int | None = 2) -> None:
    """Writes only ASCII, so that no name reaches a terminal unescaped."""
    versioned = {"format_version": REPORT_FORMAT_VERSION, **msgspec.to_builtins(content)}
    stream.write(json.dumps(versioned, indent=indent) + "\n")


def write_report_csv(report: Report, rows: int | None, stream: TextIO) -> None:
    records = (
        {"section": table, **asdict(row)}
        for table in _TABLES
        for row in (getattr(report, table) or [])[: rows or None]
    )
    every = chain(records, _memory_and_openacc(report), _counters(report))
    cells = ([record.get(column) for column in _CSV_COLUMNS] for record in every)
    write_result_csv(Result(_CSV_COLUMNS, cells), stream)


def write_breakdown_csv(breakdown: Breakdown, rows: int | None, stream: TextIO) -> None:
    records = (
        asdict(row) | (asdict(row.place) if row.place else {})
        for row in breakdown.rows[: rows or None]
    )
    cells = ([breakdown.steps, *map(record.get, _PART_COLUMNS)] for record in records)
    write_result_csv(Result(("steps", *_PART_COLUMNS), cells), stream)


def _memory_and_openacc(report: Report) -> Iterator[dict[str, Any]]:
    for use in report.memory:
        for section in ("at_peak", "never_freed"):
            for holder in getattr(use, section):
                yield {
                    "section": section,
                    "kind": use.memory,
                    "calls": holder.allocations,
                    **asdict(holder),
                }
    for faults in report.unified_memory.faults if report.unified_memory else ():
        yield {"section": "page_faults", "calls": faults.count, **asdict(faults)}
    for region in report.openacc:
        moved = [each.bytes for each in (region.uploads, region.downloads) if each]
        yield (
            asdict(region)
            | asdict(region.elapsed)
            | {
                "section": "openacc",
                "calls": region.reached,
                "gpu_ns": region.device_ns,
                "launches": sum(each.times.count for each in region.launches) if moved else None,
                "bytes": sum(moved) if moved else None,
            }
        )


def _counters(report: Report) -> Iterator[dict[str, Any]]:
    def row(
        section: str, name: str | None, metric: str, value: float | None, unit: str | None
    ) -> dict[str, Any]:
        return {"section": section, "name": name, "metric": metric, "value": value, "unit": unit}

    for kernel in report.counters.kernels if report.counters else ():
        for metric, spread in kernel.metrics.items():
            yield row("counters", kernel.name, metric, spread.mean, spread.unit) | {
                "launches": kernel.measured
            }
    for range_ in (report.counters and report.counters.ranges) or ():
        for metric, each in range_.metrics.items():
            yield row("range_counters", range_.name, metric, each.value, each.unit)
    for inside in report.kernel_lines:
        places = [(each.file, each.line, each.reasons) for each in inside.lines]
        for file, line, reasons in places or [("", None, inside.reasons)]:
            for part in reasons:
                where = {"file": file, "line": line, "share": part.share}
                yield row("kernel_lines", inside.name, part.reason, None, None) | where
    for sampled in report.samples:
        yield row("samples", f"GPU {sampled.device}", sampled.name, sampled.mean, sampled.unit)


def write_result_csv(result: Result, stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_csv_cell, result.columns))
    writer.writerows(map(_csv_cell, row) for row in result.rows)


def write_result_json(result: Result, stream: TextIO) -> None:
    columns = _unique(list(result.columns))
    stream.write("[")
    for place, row in enumerate(result.rows):
        record = dict(zip(columns, map(_json_value, row), strict=True))
        stream.write(("," if place else "") + "\n  " + json.dumps(record))
    stream.write("\n]\n")


def _csv_cell(value: object) -> object:
    """Returns the value in a form that is safe in a CSV file.

    Text that looks like a formula gets a leading apostrophe, so that no spreadsheet runs it.
    """
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _json_value(value: Any) -> object:
    if isinstance(value, Decimal | float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    return value if value is None or isinstance(value, int | str) else str(value)


def _unique(columns: list[str]) -> list[str]:
    """Returns the column names, with `_1`, `_2` and so on added to repeated ones.

    A join can give two columns one name, and a JSON object would keep only the second.
    """
    return [
        f"{name}_{columns[:place].count(name)}" if name in columns[:place] else name
        for place, name in enumerate(columns)
    ]
