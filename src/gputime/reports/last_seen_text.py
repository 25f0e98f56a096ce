from collections.abc import Sequence

from rich.text import Text

from gputime.analyses.capture.last_seen import LastSeen, ThreadActivity
from gputime.analyses.host.last_stacks import LastStack
from gputime.frameworks.whose_code import is_library_file
from gputime.reports.names import short_names
from gputime.reports.prose import paragraph
from gputime.units import counted, format_time

_PROCESSES_SHOWN, _THREADS_SHOWN, _RANGES_SHOWN = 2, 3, 3
STATES = {
    "running": "running",
    "gil": "waiting for the GIL",
    "garbage_collection": "collecting garbage",
    "file_io": "in file I/O",
    "blocked": "blocked",
}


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
        stacks = each.stacks[: _THREADS_SHOWN if brief else None]
        for stack in stacks:
            lines += paragraph(
                "  ", _describe_stack(stack, brief), width, limit=3 if brief else None
            )
        if more := len(each.stacks) - len(stacks):
            lines.append(
                Text(f"  For the stacks of {counted(more, 'more thread')}, add `--rows 0`.")
            )
    return [Text(), *lines] if lines else []


def _describe(thread: ThreadActivity) -> str:
    parts = []
    if thread.call:
        place = f" at {thread.place}" if thread.place else ""
        parts.append(f"in {thread.call}{place} for {format_time(thread.in_call_ns)}")
    if thread.ranges:
        parts.append("inside " + " > ".join(thread.ranges[-_RANGES_SHOWN:]))
    return f"Thread {thread.thread}: {', '.join(parts)}"


def _describe_stack(stack: LastStack, brief: bool) -> str:
    """Gives the innermost frame first. A brief report has, after that one, only the user's own."""
    innermost, *callers = reversed(stack.frames)
    callers = [each for each in callers if not (brief and is_library_file(each.file))]
    frames = " < ".join(f"{each.function} ({each})" for each in (innermost, *callers))
    return f"Thread {stack.thread} was {STATES[stack.state]}, for {format_time(stack.for_ns)} in {frames}"
