"""Writes sentences and tables as Markdown, in which a user's names stay text."""

import re

from gputime.reports.names import short_names
from gputime.reports.tables import Table
from gputime.reports.terminal import printable

_NAME_WIDTH = 80
# `@` and `#` would make GitHub notify someone or link an issue, and a colon could begin a link or an emoji.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$!@#]|:(?=//|[a-z_+-]+:)|(?<=www)\.")


def escaped(text: str) -> str:
    return _MARKUP.sub(
        lambda found: "@&#8203;" if found[0] == "@" else f"\\{found[0]}", printable(text)
    )


def code(text: str) -> str:
    """Returns the text as a Markdown code span, which no backtick in the text can end."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}" if len(fence) > 1 else f"`{printable(text)}`"


def table_markdown(table: Table, count: int, full_names: bool) -> list[str]:
    if not (rows := table.rows[:count]):
        return []
    is_shortened = table.has_kernel_names and not full_names
    names = short_names((each.name for each in rows), _NAME_WIDTH) if is_shortened else {}
    shown = f" ({len(rows)} of {len(table.rows):,})" if len(rows) < len(table.rows) else ""
    lines = [
        "",
        f"| {table.title}{shown} | {' | '.join(table.headings)} |",
        "|:--|" + "--:|" * len(table.headings),
    ]
    for row in rows:
        name = code(names.get(row.name, row.name).strip() or "-").replace("|", r"\|")
        lines.append(
            f"| {name}{row.remark and ' ' + escaped(row.remark)} | {' | '.join(map(escaped, row.figures))} |"
        )
    return lines
