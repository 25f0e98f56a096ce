"""A comparison, for a terminal or for a pull request."""

import re

from rich.text import Text

from gputime.analyses.diff import KernelChange
from gputime.reports.diff import Compared, Diff
from gputime.reports.names import short_names
from gputime.reports.prose import paragraph
from gputime.reports.tables import Row, Table
from gputime.reports.terminal import printable
from gputime.units import counted, format_time

_HEADINGS = ("Change", "Status", "Calls", "Mean", "Cause")
_DEFAULT_ROWS = 25
_MARKDOWN_NAME_WIDTH = 80


def diff_lines(diff: Diff, width: int, rows: int | None, full_names: bool) -> list[Text]:
    lines = paragraph("", _headline(diff), width)
    for line in lines:
        line.stylize("bold")
    for label, side in (("Old", diff.old), ("New", diff.new)):
        lines += paragraph(f"  {label}: ", f"{side.profile}, {_launches(side)}", width, "dim")
        for problem in side.problems:
            lines += paragraph("     ! ", f"Incomplete: {problem.message}", width, "red")
    if changed := _changed(diff):
        table = Table(
            "Kernels",
            _HEADINGS,
            [Row(_figures(each), each.name) for each in changed],
            dropped_when_narrow=("Cause", "Mean"),
            has_kernel_names=True,
        )
        lines += table.lines(_row_count(rows, changed), width, full_names)
    return [*lines, Text(), Text(_unchanged(diff))]


def diff_markdown(diff: Diff, rows: int | None, full_names: bool) -> list[str]:
    lines = [f"**{_headline(diff)}**", ""]
    for label, side in (("Old", diff.old), ("New", diff.new)):
        lines.append(f"- {label}: {_code(side.profile)}, {_launches(side)}")
        lines += [f"  - **Incomplete:** {_code(problem.message)}" for problem in side.problems]
    changed = _changed(diff)
    if shown := changed[: _row_count(rows, changed)]:
        names = (
            {} if full_names else short_names((each.name for each in shown), _MARKDOWN_NAME_WIDTH)
        )
        lines += ["", f"| Kernel | {' | '.join(_HEADINGS)} |", "|:--|--:|:--|--:|--:|:--|"]
        for each in shown:
            name = _code(names.get(each.name, each.name)).replace("|", r"\|")
            lines.append(f"| {name} | {' | '.join(_figures(each))} |")
    more = f"{len(changed) - len(shown):,} more changed. " if len(shown) < len(changed) else ""
    return [*lines, "", more + _unchanged(diff)]


def _headline(diff: Diff) -> str:
    percent = "" if diff.change_percent is None else f" ({diff.change_percent:+.1f}%)"
    return f"Kernel time went from {format_time(diff.old.total_ns)} to {format_time(diff.new.total_ns)}{percent}."


def _launches(side: Compared) -> str:
    estimated = f", {side.estimated:,} with estimated times" if side.estimated else ""
    return counted(side.kernels, "launch", "launches") + estimated


def _changed(diff: Diff) -> list[KernelChange]:
    return [each for each in diff.kernels if each.status != "unchanged"]


def _unchanged(diff: Diff) -> str:
    count = len(diff.kernels) - len(_changed(diff))
    return f"{counted(count, 'kernel')} stayed within the spread of {'its' if count == 1 else 'their'} launches."


def _row_count(rows: int | None, changed: list[KernelChange]) -> int:
    return _DEFAULT_ROWS if rows is None else rows or len(changed)


def _figures(change: KernelChange) -> list[str]:
    sides = [side for side in (change.old, change.new) if side]
    calls = dict.fromkeys(f"{side.calls:,}" for side in sides)
    means = dict.fromkeys(format_time(side.mean_ns) for side in sides)
    cause = {"time per call": "per call"}.get(change.cause or "", change.cause or "")
    if change.old and change.new and change.cause != "count" and change.beyond_spread is None:
        cause = "too few"
    sign = "+" if change.change_ns > 0 else ""
    return [
        sign + format_time(change.change_ns),
        change.status,
        " → ".join(calls),
        " → ".join(means),
        cause,
    ]


def _code(text: str) -> str:
    """Returns the text as a Markdown code span, which no backtick in the text can end."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}" if len(fence) > 1 else f"`{printable(text)}`"
