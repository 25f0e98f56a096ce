"""The first lines of a report: what ran, and whether all of it is here."""

import re
from collections import Counter

from rich.text import Text

from gputime.profile.metadata import RECORDING, Problem
from gputime.profile.statuses import describe_status
from gputime.reports.names import elide
from gputime.reports.prose import paragraph
from gputime.reports.report import Report
from gputime.reports.terminal import printable
from gputime.reports.wording.capture import Capture
from gputime.reports.wording.selection import describe_selection
from gputime.units import counted, file_name, format_time, listed, shell_line

_PROBLEMS_SHOWN, _NOTES_SHOWN, _LINES_EACH = 3, 2, 4

_ABSOLUTE = re.compile(r"/|\w:[\\/]")


def verdict_lines(report: Report, width: int, brief: bool) -> list[Text]:
    capture = report.capture
    lines = [_title(report, width), _headline(capture)]
    lines += paragraph("  GPU:  ", _device_side(report), width, "dim", limit=2)
    lines += paragraph("  CPU:  ", _host_side(report), width, "dim", limit=2)
    if report.counters:
        lines += paragraph("  Counters: ", report.counters.plan, width, "dim", limit=3)
    lines += _listing("  ! ", capture.problems, "red", width, _PROBLEMS_SHOWN if brief else None)
    lines += _listing("  - ", capture.notes, "dim", width, _NOTES_SHOWN if brief else None)
    if selection := describe_selection(report.selection):
        lines += paragraph("  Only: ", selection, width, "yellow", limit=2)
    return lines


def _title(report: Report, width: int) -> Text:
    run = report.run
    ending = ""
    if run.wall_ns is not None:
        is_attached = any(each.id == "late_start" for each in report.capture.notes)
        ending = f" {'was recorded' if is_attached else 'ran'} for {format_time(run.wall_ns)}"
    if run.source != RECORDING:
        ending = f" ({run.source})"
    if run.status:
        ending += f" and {describe_status(run.status)}"
    program = [file_name(word) if _ABSOLUTE.match(word) else word for word in run.command[:1]]
    subject = printable(shell_line([*program, *run.command[1:]]) or report.profile)
    return Text.assemble(
        "gputime: ", (elide(subject, max(12, width - len(ending) - 9)), "bold"), ending
    )


def _headline(capture: Capture) -> Text:
    if not capture.complete:
        return Text("Capture incomplete.", "bold red")
    proof = ""
    if capture.launches:
        proof = f" All {capture.launches:,} kernel launches were recorded."
    if capture.launches == 1:
        proof = " The one kernel launch was recorded."
    return Text.assemble(("Capture complete.", "bold green"), proof)


def _device_side(report: Report) -> str:
    capture = report.capture
    counts = capture.counts
    copies = counts["copies"] - counts["migrations"]
    work = [counted(counts["kernels"], "kernel") if counts["kernels"] else "no kernels"]
    work += [counted(copies, "copy", "copies")] if copies else []
    work += [counted(counts["migrations"], "migration")] if counts["migrations"] else []
    work += [counted(counts["memsets"], "memset")] if counts["memsets"] else []
    work += [counted(counts["graphs"], "whole graph")] if counts["graphs"] else []
    gpus = [
        f"{count} × {name}" if count > 1 else name for name, count in Counter(capture.gpus).items()
    ]
    return listed(work) + (f" on {listed(gpus)}" if gpus else "")


def _host_side(report: Report) -> str:
    counts = report.capture.counts
    parts = [counted(counts["calls"], "CUDA call") if counts["calls"] else "no CUDA calls"]
    if report.run.calls_recorded == "none":
        parts = ["CUDA calls not recorded (--calls none)"]
    parts += [counted(counts["ranges"], "range")] if counts["ranges"] else []
    return listed(parts) + (
        f" in {counts['processes']} processes" if counts["processes"] > 1 else ""
    )


def _listing(
    lead: str, items: list[Problem], style: str, width: int, most: int | None
) -> list[Text]:
    lines = []
    for item in items[:most]:
        whole = paragraph(lead, f"{item.message} {item.fix}", width, style)
        if most and len(whole) > _LINES_EACH:  # the message is cut, and never the fix
            fix = paragraph(" " * len(lead), item.fix, width, style, _LINES_EACH)
            whole = (
                paragraph(lead, item.message, width, style, max(2, _LINES_EACH - len(fix))) + fix
            )
        lines += whole
    if most and len(items) > most:
        lines += paragraph(lead, f"{len(items) - most} more: add `--rows 0`.", width, style)
    return lines
