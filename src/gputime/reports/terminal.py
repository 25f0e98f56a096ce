"""Gets text onto a terminal, a pipe or a file safely."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from rich.text import Text

if TYPE_CHECKING:
    from rich.console import Console

DEFAULT_WIDTH = 100
_MIN_WIDTH, _MAX_WIDTH = 60, 160

# Control characters, and those that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN_LETTERS = str.maketrans(
    {
        "µ": "u",
        "…": "~",
        "×": "x",
        "→": ">",
        "█": "#",
        "▓": "%",
        "▒": "=",
        "░": ".",
        "·": "_",
        "▚": "+",
        **dict(zip("▁▂▃▄▅▆▇", "_.,-=+*", strict=True)),
    }
)


def printable(text: str) -> str:
    """Returns the text with its control characters escaped.

    Names come from the profiled program, and must not be able to control the terminal.
    """
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def width_of(stream: TextIO) -> int:
    width = DEFAULT_WIDTH
    with suppress(OSError, ValueError):
        width = os.get_terminal_size(stream.fileno()).columns or width
    with suppress(ValueError):
        width = int(os.environ.get("COLUMNS", ""))
    return max(_MIN_WIDTH, min(width, _MAX_WIDTH))


def write_lines(lines: Iterable[Text | str], stream: TextIO) -> None:
    console = _colour_console(stream)
    is_unicode = (stream.encoding or "utf").lower().startswith("utf")
    for line in lines:
        plain = str(line).rstrip()
        if not is_unicode:
            plain = plain.translate(_PLAIN_LETTERS).encode("ascii", "replace").decode()
        if console and isinstance(line, Text):
            console.print(Text(plain, line.style, spans=line.spans))
        else:
            stream.write(plain + "\n")
    stream.flush()


def _colour_console(stream: TextIO) -> "Console | None":
    if os.environ.get("NO_COLOR") or not (stream.isatty() or os.environ.get("FORCE_COLOR")):
        return None
    from rich.console import Console

    return Console(file=stream, soft_wrap=True, highlight=False)
