"""The report in a few kilobytes, for scripts and coding agents."""

from typing import Any

from gputime.reports.names import elide, short_names
from gputime.reports.report import Report

_DEFAULT_ROWS, _NAME_WIDTH = 8, 100


def short_report(report: Report, rows: int | None) -> dict[str, Any]:
    """The times in `breakdown`, `gpu` and `source_lines` are for one step, if `step` is not null."""
    step, count = report.step, _DEFAULT_ROWS if rows is None else rows or None
    if step:
        work = [(each.name, each.ns, each.calls) for each in step.gpu]
        lines = [(each.name, each.gpu_ns) for each in step.source_lines]
    else:
        work = [(each.name, each.total_ns or 0, each.calls) for each in report.gpu]
        lines = [
            (f"{each.file}:{each.line}", each.total_ns or 0)
            for each in report.source_lines or ()
            if each.file
        ]
    names = short_names((name for name, *_ in work[:count]), _NAME_WIDTH)
    breakdown = report.breakdown
    peaks = (each.peak_bytes for each in report.memory if each.memory == "device")
    return {
        "complete": report.capture.complete,
        "problems": [
            f"{each.message} {each.fix}".strip() for each in report.capture.problems[:count]
        ],
        "notes": [each.message for each in report.capture.notes[:count]],
        "status": report.run.status,
        "gpus": sorted(set(report.capture.gpus)),
        "wall_ns": max((each.wall_ns for each in report.accounting), default=None),
        "step": step
        and {
            "mean_ns": step.mean_ns,
            "steps": step.steps,
            "parts": step.parts,
            "phases": step.phases,
        },
        "peak_memory_bytes": max(peaks, default=None),
        "findings": [
            {
                key: getattr(each, key)
                for key in ("id", "cause", "place", "message", "fix", "step_after_fix_ns")
            }
            for each in report.findings[:count]
        ],
        "by": breakdown and breakdown.by,
        "breakdown": [
            {"name": each.name and elide(each.name, _NAME_WIDTH), "ns": each.gpu_ns}
            for each in (breakdown.rows[:count] if breakdown else ())
        ],
        "gpu": [
            {"name": names[name], "ns": ns, "calls": round(calls, 2)}
            for name, ns, calls in work[:count]
        ],
        "source_lines": [{"name": name, "ns": ns} for name, ns in lines[:count]],
        "why_null": {
            key: why for key, why in report.why_null.items() if key in ("step", "breakdown")
        },
    }
