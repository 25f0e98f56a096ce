"""The critical path's parts."""

from collections.abc import Mapping

from rich.text import Text

from gputime.analyses.critical_path.totals import CriticalPath
from gputime.reports.prose import paragraph
from gputime.units import format_share, format_time

_PART_NAMES = {"cpu": "CPU", "unexplained": "waiting for something that was not recorded"}


def parts_text(parts: Mapping[str, int]) -> str:
    total = sum(parts.values())
    return ", ".join(
        f"{_PART_NAMES.get(part, part)} {format_time(ns)} ({format_share(ns / total)})"
        for part, ns in sorted(parts.items(), key=lambda each: -each[1])
        if ns
    )


def critical_path_lines(path: CriticalPath | None, width: int) -> list[Text]:
    if not path:
        return []
    total = format_time(sum(path.parts.values()))
    text = f"{total}{' a step' * bool(path.steps)}: {parts_text(path.parts) or 'empty'}."
    if path.guesses_events:
        text += " This source does not say which stream waited for which, so that is estimated from the times."
    if path.guesses_callbacks:
        text += " The CPU is taken to have waited for its stream callbacks, as JAX does, so this is an estimate."
    return [Text(), *paragraph("Critical path: ", text, width)]
