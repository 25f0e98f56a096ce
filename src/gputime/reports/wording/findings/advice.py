"""What the wording of a flaw returns, and the phrases that several wordings share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gputime.analyses.findings.flaw import Flaw, Whereabouts
from gputime.frameworks import cupy, pytorch, xla
from gputime.units import counted, listed

Evidence = dict[str, int | float | str | None]

PYTORCH, JAX, CUPY = (each.FRAMEWORK.name for each in (pytorch, xla, cupy))
COMPILE_GENERATE = 'Pass cache_implementation="static" to generate(), which then compiles the model'
KEEP_ON_DEVICE = "Keep the arrays on the GPU, with a data region around the loop."


@dataclass(frozen=True)
class Advice:
    id: str  # this and the keys of the evidence are public, and never change
    message: str
    fix: str
    evidence: Evidence
    # By framework, in place of `fix`.
    fix_in: Mapping[str | None, str] = field(default_factory=dict)
    place: str | None = None  # by default, the flaw's costliest line
    cause: str | None = None


Wordings = dict[type[Flaw], Callable[[Any], Advice]]


def how_many(flaw: Flaw, count: int, noun: str, plural: str | None = None) -> str:
    """Returns "45 launches a step", "3 launches in 17 steps", or for the whole run "45 launches"."""
    if not flaw.steps:
        return counted(count, noun, plural)
    if round(count / flaw.steps, 1) < 1:
        return f"{counted(count, noun, plural)} in {flaw.steps:,} steps"
    each = counted(round(count / flaw.steps), noun, plural)
    return f"{'once' if each == '1 time' else each} a step"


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
