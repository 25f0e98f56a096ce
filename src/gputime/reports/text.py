"""The report for a terminal."""

from dataclasses import dataclass, replace

from rich.text import Text

from gputime.analyses.ranks.comparison import Ranks
from gputime.reports.accounting_text import accounting_lines
from gputime.reports.advice_text import finding_lines, projection_lines
from gputime.reports.change_text import change_lines
from gputime.reports.critical_path_text import critical_path_lines
from gputime.reports.host_text import host_lines
from gputime.reports.last_seen_text import last_seen_lines
from gputime.reports.memory_text import memory_lines
from gputime.reports.prose import paragraph
from gputime.reports.ranks_text import hang_lines, rank_lines, rank_tables
from gputime.reports.report import Report
from gputime.reports.step_tables import breakdown_table
from gputime.reports.step_text import step_headline, step_lines
from gputime.reports.summary_tables import summary_tables
from gputime.reports.tables import Table, share_lines
from gputime.reports.verdict_text import verdict_lines
from gputime.units import shell_line

MAX_LINES = 45

_NOTHING_TO_GROUP = {
    "layer": "This GPU work has no layers. They come from PyTorch's modules and from XLA. Try `--by line`.",
    "operator": "This GPU work has no operators. For PyTorch's, record with `--operators`.",
    "line": "This GPU work has no source lines. For C++, build with -g and record with `--stacks native`.",
    "phase": "There is no GPU work.",
    "kind": "There is no GPU work.",
}


@dataclass(frozen=True)
class TextOptions:
    width: int
    rows: int | None = None  # None: as many as fit one screen; 0: all
    full_names: bool = False
    just_recorded: bool = False
    offers_native_stacks: bool = False
    lines_used: int = 0  # by whatever the caller prints beside the report
    sort: str = "total"
    only_breakdown: bool = False


def report_lines(report: Report, options: TextOptions) -> list[Text]:
    brief = options.rows is None
    head = verdict_lines(report, options.width, brief)
    head += hang_lines(report.ranks, options.width)
    head += last_seen_lines(report.last_seen, options.width, brief)
    if report.selection.keeps_all_work and not (options.only_breakdown or report.critical_path):
        head += _overview(report, options.width, brief)
    elif report.step:
        head += step_headline(report.step, report.accounting, options.width)
    if report.selection.kernel is not None:
        names = {each.name for each in report.gpu}
        own = [each for each in report.findings if each.evidence.get("kernel") in names]
        head += finding_lines(own, options.width, brief, per_step=report.step is not None)
    head += critical_path_lines(report.critical_path, options.width)
    if report.what_if:
        head += projection_lines(report.what_if, options.width)
    foot = _footer(report, options)

    room = MAX_LINES - options.lines_used - len(foot)
    head = head[:room] if brief and not report.what_if else head
    tables = [*summary_tables(report, options.sort, brief), *rank_tables(report.ranks)]
    if report.critical_path:
        table = breakdown_table(report.critical_path.breakdown, MAX_LINES)
        headings = ["On path", *table.headings[1:]]
        tables = [replace(table, title=f"{table.title} on the critical path", headings=headings)]
    elif options.only_breakdown and report.breakdown:
        tables = [breakdown_table(report.breakdown, MAX_LINES)]
        if not report.breakdown.rows:
            head += [Text(), *paragraph("", _NOTHING_TO_GROUP[report.breakdown.by], options.width)]
    return head + _table_lines(tables, room - len(head), options) + foot


def _overview(report: Report, width: int, brief: bool) -> list[Text]:
    in_windows = any(note.id == "window" for note in report.capture.notes)
    has_steps = any(each.steady_state for each in report.accounting)
    return [
        *(
            step_lines(report.step, report.accounting, width, brief)
            if report.step
            else accounting_lines(report.accounting, width, brief, report.has_no_steps)
        ),
        *host_lines(report.host, width, brief, beside_bar=has_steps and not report.step),
        *change_lines(report.step_change, width),
        *rank_lines(report.ranks, width),
        *memory_lines(
            report.memory, report.tensor_memory, report.unified_memory, width, in_windows
        ),
        *finding_lines(report.findings, width, brief, per_step=report.step is not None),
    ]


def rank_report_lines(ranks: Ranks, options: TextOptions) -> list[Text]:
    head = [*hang_lines(ranks, options.width), *rank_lines(ranks, options.width)][1:]
    return head + _table_lines(rank_tables(ranks, weight=3), MAX_LINES - len(head), options)


def _table_lines(tables: list[Table], room: int, options: TextOptions) -> list[Text]:
    tables = [table for table in tables if table.rows]
    if options.rows is None:
        counts = share_lines(tables, room)
    else:
        counts = [options.rows or len(table.rows) for table in tables]
    return [
        line
        for table, count in zip(tables, counts, strict=True)
        if count
        for line in table.lines(count, options.width, options.full_names)
    ]


def _footer(report: Report, options: TextOptions) -> list[Text]:
    if not options.just_recorded:
        return []
    more = f"Saved. For more: `gputime report {shell_line([report.profile])} --rows 30`"
    if options.offers_native_stacks and report.calls and report.gpu and not report.source_lines:
        more += ". For source lines, build with -g and record with `--stacks native`."
    return [Text(), *paragraph("", more, options.width, limit=3)]
