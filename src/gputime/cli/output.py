"""Sends results to stdout in the format that was asked for."""

import sys

from gputime.analyses.ranks.comparison import Ranks
from gputime.analyses.report import ReportOptions
from gputime.errors import GputimeError
from gputime.profile.profile import Result
from gputime.reports import machine
from gputime.reports.report import Report
from gputime.reports.report_markdown import report_markdown
from gputime.reports.rows_text import result_lines
from gputime.reports.schema import RANKS, to_json
from gputime.reports.short_report import short_report
from gputime.reports.terminal import printable, width_of, write_lines
from gputime.reports.text import TextOptions, rank_report_lines, report_lines


def print_report(
    report: Report, asked: ReportOptions, format_: str, rows: int | None, full_names: bool
) -> None:
    if format_ == "json":
        machine.write_report_json(report, rows, sys.stdout)
    elif format_ == "json-short":
        machine.write_json(short_report(report, rows), sys.stdout, indent=None)
    elif format_ == "markdown":
        write_lines(report_markdown(report, rows, asked.sort, full_names), sys.stdout)
    elif format_ == "csv":
        if asked.by and report.breakdown:
            machine.write_breakdown_csv(report.breakdown, rows, sys.stdout)
        else:
            machine.write_report_csv(report, rows, sys.stdout)
        for problem in report.capture.problems:  # a CSV has no place for the verdict
            print(f"gputime: Incomplete: {printable(problem.message)}", file=sys.stderr)
    else:
        options = TextOptions(
            width_of(sys.stdout), rows, full_names, sort=asked.sort, only_breakdown=bool(asked.by)
        )
        write_lines(report_lines(report, options), sys.stdout)


def print_ranks(ranks: Ranks | None, format_: str, rows: int | None, full_names: bool) -> None:
    if not ranks:
        raise GputimeError(
            "This profile has fewer than two ranks, or GPUs with distinct numbers.",
            "Drop --ranks, or name each rank's file.",
        )
    if format_ == "json":
        machine.write_json({"ranks": to_json(ranks, RANKS)}, sys.stdout)
    else:
        options = TextOptions(width_of(sys.stdout), rows, full_names)
        write_lines(rank_report_lines(ranks, options), sys.stdout)


def print_result(result: Result, format_: str) -> None:
    if format_ == "json":
        machine.write_result_json(result, sys.stdout)
    elif format_ == "csv":
        machine.write_result_csv(result, sys.stdout)
    else:
        write_lines(result_lines(result), sys.stdout)
