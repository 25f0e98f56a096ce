"""The report for a pull request."""

from gputime.reports.accounting_text import accounting_lines
from gputime.reports.advice_text import projection_lines, stake_text
from gputime.reports.bars import without_bars
from gputime.reports.change_text import change_lines
from gputime.reports.critical_path_text import critical_path_lines
from gputime.reports.markdown import code, escaped, table_markdown
from gputime.reports.memory_text import memory_lines
from gputime.reports.prose import UNWRAPPED
from gputime.reports.ranks_text import hang_lines, rank_lines
from gputime.reports.report import Report
from gputime.reports.step_text import step_lines
from gputime.reports.summary_tables import summary_tables
from gputime.reports.tables import NOT_IN_BRIEF
from gputime.reports.verdict_text import verdict_lines

_DEFAULT_ROWS = 10


def report_markdown(report: Report, rows: int | None, sort: str, full_names: bool) -> list[str]:
    title, verdict, *details = (
        str(each).strip() for each in verdict_lines(report, UNWRAPPED, brief=False)
    )
    lines = [code(title), "", f"**{escaped(verdict)}**", ""]
    lines += [f"- {escaped(each.removeprefix('- '))}" for each in details if each]
    sentences = [
        *(
            step_lines(report.step, report.accounting, UNWRAPPED, brief=False)
            if report.step
            else accounting_lines(report.accounting, UNWRAPPED, False, report.has_no_steps)
        ),
        *change_lines(report.step_change, UNWRAPPED),
        *hang_lines(report.ranks, UNWRAPPED),
        *rank_lines(report.ranks, UNWRAPPED),
        *memory_lines(report.memory, report.tensor_memory, report.unified_memory, UNWRAPPED, False),
        *critical_path_lines(report.critical_path, UNWRAPPED),
        *(projection_lines(report.what_if, UNWRAPPED) if report.what_if else ()),
    ]
    for sentence in filter(None, (without_bars(str(each)) for each in sentences)):
        lines += ["", escaped(sentence)]
    if report.findings:
        lines += [
            "",
            f"| {'Step after fix' if report.step else 'At stake'} | What to fix |",
            "|--:|:--|",
        ]
        lines += [
            f"| {escaped(stake_text(each, bool(report.step)))} | {escaped(f'{each.message} {each.fix}')} |"
            for each in report.findings
        ]
    for table in summary_tables(report, sort, brief=rows is None):
        if rows is not None or table.weight != NOT_IN_BRIEF:
            lines += table_markdown(
                table, _DEFAULT_ROWS if rows is None else rows or len(table.rows), full_names
            )
    return lines
