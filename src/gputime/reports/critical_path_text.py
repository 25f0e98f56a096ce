"""The critical path's parts."""

from rich.text import Text

from gputime.analyses.critical_path.totals import CriticalPath
from gputime.reports.prose import paragraph
from gputime.units import format_share, format_time

PART_NAMES = {"cpu": "CPU", "unexplained": "waiting for something that was not recorded"}


def critical_path_lines(path: CriticalPath | None, width: int) -> list[Text]:
    if not path:
        return []
    total = sum(path.parts.values())
    parts = (
        f"{PART_NAMES.get(part, part)} {format_time(ns)} ({format_share(ns / total)})"
        for part, ns in sorted(path.parts.items(), key=lambda each: -each[1])
        if ns
    )
    text = f"{format_time(total)}{' a step' * bool(path.steps)}: {', '.join(parts) or 'empty'}."
    if path.guesses_events:
        text += " This source does not say which stream waited for which, so that is estimated from the times."
    return [Text(), *paragraph("Critical path: ", text, width)]
