"""One screen of `gputime top`."""

from statistics import median

from rich.text import Text

from gputime.analyses.live import Now, ProcessNow, Recent
from gputime.profile.metadata import ProcessState
from gputime.reports.bars import SPARK_LEVELS, bar, busy_share, legend
from gputime.reports.names import elide
from gputime.reports.prose import paragraph
from gputime.reports.step_tables import breakdown_table
from gputime.reports.terminal import printable
from gputime.reports.wording.findings.finding import describe_flaw
from gputime.units import counted, format_bytes, format_time, shell_line

_CHART = "Each step: "
_IN_TROUBLE = "`gputime report` gives the lines. The figures below may be from before that."
_LONG_NS, _SILENT_NS = 2 * 10**9, 5 * 10**9  # a live collector writes at least once a second
_MOST_PROCESS_LINES, _MOST_ROWS = 8, 12


def top_lines(now: Now, width: int, height: int) -> list[Text]:
    state = f"{'ran' if now.has_ended else 'has run'} for {format_time(now.elapsed_ns)}"
    command = elide(printable(shell_line(now.command)), width - len(state) - 10)
    lines = [Text(f"gputime: {command} {state}", "bold"), Text()]
    lines += _process_lines(now, width)
    if recent := now.recent:
        lines += _summary(recent, len(now.processes) > 1, width)
    elif not now.has_ended:
        lines.append(Text("No GPU work has been recorded yet."))
    if recent and recent.breakdown and (room := height - len(lines) - 3) > 0:
        lines += breakdown_table(recent.breakdown, 1).lines(
            min(room, _MOST_ROWS), width, full_names=False
        )
    return lines[: height - 1]


def _summary(recent: Recent, is_one_of_many: bool, width: int) -> list[Text]:
    times, whose = recent.step_times, f" in {_label(recent.state)}" * is_one_of_many
    span = format_time(sum(recent.parts.values()))
    busy = (
        f"The GPU was busy for {busy_share(recent.parts):.0%} of the last {span} that was recorded"
    )
    memory = f", and holds {format_bytes(recent.memory_bytes)}" if recent.memory_bytes else ""
    if times:
        shown = times[-(width - len(_CHART)) :]
        text = (
            f"{format_time(median(times))}{whose}, the median of the last {len(times)}; the slowest took "
            f"{format_time(max(times))}. {busy}{memory}."
        )
        spark = "".join(
            SPARK_LEVELS[(len(SPARK_LEVELS) - 1) * each // max(1, *shown)] for each in shown
        )
        lines = [*paragraph("Step: ", text, width), Text.assemble(_CHART, (spark, "green"))]
    else:
        lines = paragraph("", f"No step repeats{whose}. {busy}{memory}.", width)
    lines += [
        Text(),
        Text.assemble("  ", bar(recent.parts, width - 2)),
        *legend(recent.parts, width),
    ]
    if recent.flaw:
        finding = describe_flaw(recent.flaw)
        lines += [
            Text(),
            *paragraph("To fix: ", f"{finding.message} {finding.fix}", width, limit=4),
        ]
    return lines


def _process_lines(now: Now, width: int) -> list[Text]:
    """Processes that do the same share a line, and those in trouble come first."""
    groups: dict[tuple[bool, str], list[tuple[ProcessNow, int | None]]] = {}
    for each in now.processes:
        is_fine, doing, ns = _doing(each, now.has_ended)
        groups.setdefault((is_fine, doing), []).append((each, ns))
    ordered = sorted(groups.items(), key=lambda each: (each[0][0], len(each[1])))
    lines = []
    for (is_fine, doing), own in ordered[:_MOST_PROCESS_LINES]:
        own.sort(key=lambda each: -(each[1] or 0))
        names = ", ".join(_label(each.state) for each, _ in own)
        names = names if len(own) < 2 else f"{counted(len(own), 'process', 'processes')}: {names}"
        text = f"{printable(doing)}{_how_long([ns for _, ns in own if ns is not None])}  "
        lines.append(
            Text.assemble(
                (text, "" if is_fine else "yellow"),
                (elide(names, max(12, width - len(text))), "dim"),
            )
        )
    if others := sum(len(own) for _, own in ordered[_MOST_PROCESS_LINES:]):
        lines.append(Text(f"And {counted(others, 'other process', 'other processes')}.", "dim"))
    if now.has_ended:
        lines.append(Text("Read it with `gputime report`."))
    elif not all(is_fine for is_fine, _ in groups):
        lines += paragraph("", _IN_TROUBLE, width)
    return [*lines, Text()] if lines else []


def _doing(process: ProcessNow, job_has_ended: bool) -> tuple[bool, str, int | None]:
    """Returns whether all is well, what the process does, and for how long if that is trouble."""
    if process.state.ended:
        return True, "Ended", None
    if job_has_ended:
        return False, "Ended early (a signal, _exit or exec)", None
    if process.silent_ns >= _SILENT_NS:
        return False, "Silent", process.silent_ns
    if process.is_paused:
        return True, "Running, with the recording paused", None
    if process.call and (process.in_call_ns or 0) >= _LONG_NS:
        return False, f"In {process.call}", process.in_call_ns
    if process.idle_ns is None:
        return True, "No recent kernel", None
    if process.idle_ns >= _LONG_NS:
        return False, "No kernel has ended", process.idle_ns
    return True, "Working", None


def _how_long(times_ns: list[int]) -> str:
    if not times_ns:
        return ""
    ends = dict.fromkeys(f"{ns // 10**9:,}" for ns in (min(times_ns), max(times_ns)))
    return f" for {' to '.join(ends)} s"


def _label(state: ProcessState) -> str:
    return f"pid {state.pid}" if state.rank is None else f"rank {state.rank}"
