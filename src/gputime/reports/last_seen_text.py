from collections.abc import Sequence

from rich.text import Text

from gputime.analyses.capture.last_seen import LastSeen, ThreadActivity
from gputime.reports.names import short_names
from gputime.reports.prose import paragraph
from gputime.units import format_time

_PROCESSES_SHOWN, _THREADS_SHOWN, _RANGES_SHOWN = 2, 3, 3


def last_seen_lines(processes: Sequence[LastSeen], width: int, brief: bool) -> list[Text]:
    lines = []
    for each in processes[: _PROCESSES_SHOWN if brief else None]:
        work = "no GPU work had finished"
        if each.last_work:
            name = short_names([each.last_work], 40)[each.last_work]
            work = f"the last work known to have finished was {name}, at {format_time(each.last_work_end_ns)}"
        lines += paragraph(
            f"At {format_time(each.time_ns)}, ", f"in {each.label}, {work}.", width, limit=2
        )
        shown = each.threads[: _THREADS_SHOWN if brief else None]
        for thread in shown:
            lines += paragraph("  ", _describe(thread), width, limit=2 if brief else None)
        if more := len(each.threads) - len(shown):
            lines.append(Text(f"  {more:,} more threads: add `--rows 0`."))
    return [Text(), *lines] if lines else []


def _describe(thread: ThreadActivity) -> str:
    parts = []
    if thread.call:
        place = f" at {thread.place}" if thread.place else ""
        parts.append(f"in {thread.call}{place} for {format_time(thread.in_call_ns)}")
    if thread.ranges:
        parts.append("inside " + " > ".join(thread.ranges[-_RANGES_SHOWN:]))
    return f"Thread {thread.thread}: {', '.join(parts)}"
