"""What the wording of a flaw returns, and the phrases that several wordings share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gputime.analyses.findings.flaw import Flaw, Whereabouts
from gputime.units import listed

Evidence = dict[str, int | float | str | None]

KEEP_ON_DEVICE = "Keep the arrays on the GPU, with a data region around the loop."


@dataclass(frozen=True)
class Advice:
    id: str  # this and the keys of the evidence are public, and never change
    message: str
    fix: str
    evidence: Evidence
    fix_in_openacc: str | None = None
    place: str | None = None  # by default, the flaw's costliest line


Wordings = dict[type[Flaw], Callable[[Any], Advice]]


def at_main_line(where: Whereabouts) -> str:
    return f" at {where.lines[0]}" if where.lines else ""


def at_lines(where: Whereabouts) -> str:
    """Returns a phrase such as " at a.py:3 and elsewhere", or nothing if no line is known."""
    lines = listed(list(map(str, where.lines)))
    if not lines:
        return ""
    if where.is_all:
        return f" at {lines}"
    return f" (nearly all at {lines})" if where.is_most else f" at {lines} and elsewhere"
