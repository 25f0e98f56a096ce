"""The report for a terminal."""

import shlex
from dataclasses import dataclass

from rich.text import Text

from gputime.analyses.failed_calls import FailedCall
from gputime.analyses.report import Report
from gputime.symbols.spelling import without_signature
from gputime.reports.prose import paragraph
from gputime.reports.summary_tables import summary_tables
from gputime.reports.tables import share_lines
from gputime.reports.verdict_text import verdict_lines
from gputime.units import counted

MAX_LINES = 45


@dataclass(frozen=True)
class TextOptions:
    width: int
    rows: int | None = None  # None: as many as fit one screen; 0: all
    full_names: bool = False
    just_recorded: bool = False
    lines_used: int = 0  # by whatever the caller prints beside the report


def report_lines(report: Report, options: TextOptions) -> list[Text]:
    brief = options.rows is None
    head = verdict_lines(report, options.width, brief)
    for failure in report.failed_calls[: 2 if brief else None]:
        head += paragraph("  x ", _describe_failure(failure), options.width, "red", 3)
    foot = _footer(report, options)

    tables = [table for table in summary_tables(report) if table.rows]
    if brief:
        counts = share_lines(tables, MAX_LINES - options.lines_used - len(head) - len(foot))
    else:
        counts = [options.rows or len(table.rows) for table in tables]
    body = [
        line
        for table, count in zip(tables, counts, strict=True)
        if count
        for line in table.lines(count, options.width, options.full_names)
    ]
    return head + body + foot


def _describe_failure(failure: FailedCall) -> str:
    kernel = f" of {without_signature(failure.kernel)[:60]}" if failure.kernel else ""
    times = f" {counted(failure.calls, 'time')}" if failure.calls > 1 else ""
    cause = f": {failure.cause}" if failure.cause else ""
    return f"{failure.name}{kernel} failed{times} with {failure.error}{cause}. {failure.fix}"


def _footer(report: Report, options: TextOptions) -> list[Text]:
    if not options.just_recorded:
        return []
    more = f"Saved. For more: `gputime report {shlex.quote(report.profile)} --rows 30`"
    return [Text(), *paragraph("", more, options.width, limit=3)]
