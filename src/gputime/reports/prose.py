"""Sentences, wrapped to the terminal."""

import re
import textwrap

from rich.text import Text

from gputime.reports.terminal import printable

UNWRAPPED = 10_000  # the width for a page, which wraps the sentences itself
_COMMAND = re.compile(r"`[^`]+`")
_GLUE = "\ue000"


def paragraph(
    lead: str, text: str, width: int, style: str = "bold", limit: int | None = None
) -> list[Text]:
    """Returns `lead` followed by the text, wrapped and indented by the width of `lead`.

    A command stays on one line where it fits, so that it can be copied.
    """
    room = width - len(lead)

    def keep_together(match: re.Match[str]) -> str:
        return match[0].replace(" ", _GLUE) if len(match[0]) < room - 1 else match[0]

    glued = _COMMAND.sub(keep_together, printable(text))
    lines = textwrap.wrap(glued, room, break_on_hyphens=False, max_lines=limit, placeholder=" …")
    leads = [lead, *[" " * len(lead)] * len(lines)]
    return [
        Text.assemble((start, style), line.replace(_GLUE, " "))
        for start, line in zip(leads, lines, strict=False)
    ]
