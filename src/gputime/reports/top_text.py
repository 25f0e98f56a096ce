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

_CHART = "Each: "
_LONG_NS, _SILENT_NS = 2 * 10**9, 5 * 10**9  # a live collector writes at least once a second
_MOST_PROCESS_LINES, _MOST_ROWS = 8, 12


def top_lines(now: Now, width: int, height: int) -> list[Text]:
    state = f"{'ran' if now.has_ended else 'has run'} for {format_time(now.elapsed_ns)}"
    command = elide(printable(shell_line(now.command)), width - len(state) - 10)
    lines = [Text(f"gputime: {command} {state}", "bold"), Text()]
    recent, processes = now.recent, _process_lines(now.processes, width)
    lines += processes
    nothing = (
        "Read it with `gputime report`." if now.has_ended else "No GPU work has been recorded yet."
    )
    lines += _summary(recent, len(now.processes) > 1, width) if recent else [Text(nothing)]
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


def _process_lines(processes: list[ProcessNow], width: int) -> list[Text]:
    """Processes that do the same share a line, and those in trouble come first."""
    groups: dict[tuple[bool, str], list[ProcessNow]] = {}
    for each in processes:
        groups.setdefault(_doing(each), []).append(each)
    lines = []
    for (is_fine, doing), own in sorted(
        groups.items(), key=lambda each: (each[0][0], len(each[1]))
    ):
        names = ", ".join(_label(each.state) for each in own)
        names = names if len(own) < 2 else f"{counted(len(own), 'process', 'processes')}: {names}"
        text = f"{printable(doing)}  "
        lines.append(
            Text.assemble(
                (text, "" if is_fine else "yellow"),
                (elide(names, max(12, width - len(text))), "dim"),
            )
        )
    return [*lines[:_MOST_PROCESS_LINES], Text()] if lines else []


def _doing(process: ProcessNow) -> tuple[bool, str]:
    if process.state.ended:
        return True, "Ended"
    if process.silent_ns >= _SILENT_NS:
        return False, f"Silent for {_seconds(process.silent_ns)}"
    if process.is_paused:
        return True, "Running, with the recording paused"
    if process.call and (process.in_call_ns or 0) >= _LONG_NS:
        return False, f"In {process.call} for {_seconds(process.in_call_ns or 0)}"
    if process.idle_ns is None:
        return True, "No recent kernel"
    if process.idle_ns >= _LONG_NS:
        return False, f"No kernel has ended for {_seconds(process.idle_ns)}"
    return True, "Working"


def _seconds(ns: int) -> str:
    return f"{ns // 10**9:,} s"


def _label(state: ProcessState) -> str:
    return f"pid {state.pid}" if state.rank is None else f"rank {state.rank}"
