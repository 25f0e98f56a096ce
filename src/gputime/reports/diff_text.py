"""A comparison, for a terminal or for a pull request."""

from collections.abc import Sequence

from rich.text import Text

from gputime.analyses.diff.kernels import KernelChange
from gputime.analyses.diff.work import WorkChange
from gputime.reports.diff import Compared, Diff
from gputime.reports.markdown import code, escaped, table_markdown
from gputime.reports.names import short_names
from gputime.reports.prose import paragraph
from gputime.reports.tables import Row, Table
from gputime.units import counted, format_bytes, format_time

_DEFAULT_ROWS, _DEFAULT_ROWS_A_STEP = 25, 10
_NAME_WIDTH, _HALF_WIDTH = 56, 24
_FINDINGS = {"came": "New", "went": "Gone", "grew": "Worse"}
_TITLES = {
    "layer": "Layers",
    "line": "Source lines",
    "kind": "Kinds",
    "phase": "Phases",
    "operator": "Operators",
}


def diff_lines(diff: Diff, width: int, rows: int | None, full_names: bool) -> list[Text]:
    lines = [line for each in diff_headlines(diff) for line in paragraph("", each, width)]
    for line in lines:
        line.stylize("bold")
    for label, side in (("Old", diff.old), ("New", diff.new)):
        lines += paragraph(f"  {label}: ", f"{side.profile}, {_launches(side)}", width, "dim")
        for problem in side.problems:
            lines += paragraph("     ! ", f"Incomplete: {problem.message}", width, "red")
    if diff.findings:
        lines += [Text(), Text("Findings", "bold")]
    for each in diff.findings:
        lines += paragraph(f"{_FINDINGS[each.status]:>7}  ", each.message, width, limit=3)
    for table in _tables(diff, full_names):
        lines += table.lines(_row_count(rows, diff, table), width, full_names)
    return [*lines, Text(), *paragraph("", _unchanged(diff), width)]


def diff_markdown(diff: Diff, rows: int | None, full_names: bool) -> list[str]:
    lines = [line for each in diff_headlines(diff) for line in (f"**{escaped(each)}**", "")]
    for label, side in (("Old", diff.old), ("New", diff.new)):
        lines.append(f"- {label}: {code(side.profile)}, {_launches(side)}")
        lines += [f"  - **Incomplete:** {code(problem.message)}" for problem in side.problems]
    lines += [f"- **{_FINDINGS[each.status]}:** {escaped(each.message)}" for each in diff.findings]
    for table in _tables(diff, full_names):
        lines += table_markdown(table, _row_count(rows, diff, table), full_names)
    return [*lines, "", _unchanged(diff)]


def diff_headlines(diff: Diff) -> list[str]:
    percent = "" if diff.change_percent is None else f" ({diff.change_percent:+.1f}%)"
    time = f"Kernel time went from {format_time(diff.old.total_ns)} to {format_time(diff.new.total_ns)}{percent}."
    if step := diff.step:
        noise = ", which is within the spread of the steps" * (
            abs(step.change_ns) <= step.margin_ns
        )
        time = (
            f"The step went from {format_time(step.old.mean_ns)} to {format_time(step.new.mean_ns)} "
            f"({step.change_percent:+.1f}%){noise}."
        )
    if not (memory := diff.memory):
        return [time]
    what = "Peak memory" + " of the tensors" * (memory.of == "tensors")
    before, after = format_bytes(memory.old_bytes), format_bytes(memory.new_bytes)
    if before == after:
        return [time, f"{what} stayed at {after}."]
    where = f", mostly at {memory.line}" if memory.line else ""
    return [time, f"{what} went from {before} to {after} ({memory.change_percent:+.1f}%){where}."]


def _tables(diff: Diff, full_names: bool) -> list[Table]:
    change = "Per step" if diff.step else "Change"
    parts = [
        Row(
            [_signed(each.change_ns), format_time(each.old_ns), format_time(each.new_ns)],
            each.name or f"(no {diff.by})",
            each.place or "",
        )
        for each in diff.parts
    ]
    is_telling = diff.step or diff.by != "kind" or any(each.name != "other" for each in diff.parts)
    tables = [Table(_TITLES[diff.by], (change, "Old", "New"), parts if is_telling else [])]
    if diff.step:
        rows = _work_rows(diff.work, full_names)
        tables.append(
            Table("GPU work", (change, "Old", "New", "Calls"), rows, dropped_when_narrow=("Calls",))
        )
    else:
        rows = [Row(_figures(each), each.name) for each in _changed(diff)]
        headings = (change, "Status", "Calls", "Mean", "Cause")
        tables.append(Table("Kernels", headings, rows, 1, ("Cause", "Mean"), has_kernel_names=True))
    return [each for each in tables if each.rows]


def _work_rows(changes: Sequence[WorkChange], full_names: bool) -> list[Row]:
    every = [name for each in changes for name in (*each.old_names, *each.new_names)]
    whole, halved = (
        {} if full_names else short_names(every, each) for each in (_NAME_WIDTH, _HALF_WIDTH)
    )
    return [
        _work_row(each, halved if each.origin and each.old_names and each.new_names else whole)
        for each in changes
    ]


def _work_row(change: WorkChange, short: dict[str, str]) -> Row:
    def named(names: list[str]) -> str:
        return short.get(names[0], names[0]) + (f" +{len(names) - 1}" if names[1:] else "")

    sides = dict.fromkeys(named(each) for each in (change.old_names, change.new_names) if each)
    calls = dict.fromkeys(f"{round(each, 1):,g}" for each in (change.old_calls, change.new_calls))
    figures = [
        _signed(change.change_ns),
        *(format_time(each or None) for each in (change.old_ns, change.new_ns)),
    ]
    name = " → ".join(sides)
    if len(change.old_names) > 1 and len(change.new_names) > 1:  # two cut names would say nothing
        name = f"{len(change.old_names)} kernels, replaced by {len(change.new_names)} others"
    return Row([*figures, " → ".join(calls)], name, change.origin or "")


def _signed(ns: int) -> str:
    return "+" * (ns > 0) + format_time(ns)


def _launches(side: Compared) -> str:
    estimated = f", {side.estimated:,} with estimated times" if side.estimated else ""
    status = f", exit status {side.status}" if side.status else ""
    return counted(side.kernels, "launch", "launches") + estimated + status


def _changed(diff: Diff) -> list[KernelChange]:
    return [each for each in diff.kernels if each.status != "unchanged"]


def _unchanged(diff: Diff) -> str:
    if diff.step:
        steps = f"{diff.step.old.steps:,} old and {diff.step.new.steps:,} new steady steps"
        return f"These are the means of {steps}. Rows that hardly changed are left out."
    count = len(diff.kernels) - len(_changed(diff))
    return f"{counted(count, 'kernel')} stayed within the spread of {'its' if count == 1 else 'their'} launches."


def _row_count(rows: int | None, diff: Diff, table: Table) -> int:
    default = _DEFAULT_ROWS if table.has_kernel_names and not diff.step else _DEFAULT_ROWS_A_STEP
    return default if rows is None else rows or len(table.rows)


def _figures(change: KernelChange) -> list[str]:
    sides = [side for side in (change.old, change.new) if side]
    calls = dict.fromkeys(f"{side.calls:,}" for side in sides)
    means = dict.fromkeys(format_time(side.mean_ns) for side in sides)
    cause = {"time per call": "per call"}.get(change.cause or "", change.cause or "")
    if change.old and change.new and change.cause != "count" and change.beyond_spread is None:
        cause = "too few"
    return [
        _signed(change.change_ns),
        change.status,
        " → ".join(calls),
        " → ".join(means),
        cause,
    ]
