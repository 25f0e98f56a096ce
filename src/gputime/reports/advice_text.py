"""Findings and projections, as sentences."""

from collections.abc import Sequence

from rich.text import Text

from gputime.reports.names import short_names
from gputime.reports.prose import paragraph
from gputime.reports.wording.findings.finding import Finding
from gputime.reports.wording.what_if import Projection
from gputime.units import format_time, format_time_range, listed

_FINDINGS_SHOWN = 3
_WITHOUT_A_STAKE = {"memory_growth": "memory"}


def finding_lines(
    findings: Sequence[Finding], width: int, brief: bool, per_step: bool
) -> list[Text]:
    if not findings:
        return []
    shown = findings[: _FINDINGS_SHOWN if brief else None]
    more = f" ({len(shown)} of {len(findings)})" if len(shown) < len(findings) else ""
    heading = "Step after fix" if per_step else "At stake"
    stakes = [stake_text(each, per_step) for each in shown]
    indent = max(map(len, (heading, *stakes)))
    lines = [Text(), Text(f"{heading:>{indent}}  What to fix{more}", "bold")]
    for finding, stake in zip(shown, stakes, strict=True):
        text = f"{finding.message} {finding.fix}"
        if per_step and finding.at_stake_ns is not None and not finding.steps:
            text = f"{format_time(finding.at_stake_ns)} of the whole run: {text}"
        style = "bold red" if finding.at_stake_ns is None else "bold yellow"
        lines += paragraph(f"{stake:>{indent}}  ", text, width, style, 4 if brief else None)
    return lines


def stake_text(finding: Finding, per_step: bool) -> str:
    """Everything but a failure is an estimate, and reads as one."""
    if finding.at_stake_ns is None:
        return _WITHOUT_A_STAKE.get(finding.id, "failed")
    if finding.step_after_fix_ns:
        return format_time_range(*finding.step_after_fix_ns)
    if per_step:
        return (
            f"saves ~{format_time(finding.at_stake_ns / finding.steps)}"
            if finding.steps
            else "whole run"
        )
    return format_time(finding.at_stake_ns)


def projection_lines(projection: Projection, width: int) -> list[Text]:
    whole = _becomes(projection.wall_ns, projection.low_ns, projection.high_ns)
    result = f"With {listed(projection.changes)}, {whole}."
    if step := projection.step:
        result = (
            f"With {listed(projection.changes)}, the step of {_becomes(step.mean_ns, step.low_ns, step.high_ns)}. "
            f"The whole run of {whole}."
        )
    lines = [Text(), *paragraph("What if: ", result, width)]
    if capped := projection.capped_kernels:
        names = short_names((each.name for each in capped[:4]), 30)
        limits = [f"{names.get(each.name)} ({each.speed_up:.1f}×)" for each in capped]
        lines += paragraph("  ", f"Too few blocks to use all the cores: {listed(limits)}.", width)
    return lines + paragraph("  ", " ".join(projection.assumptions), width)


def _becomes(now_ns: int, low_ns: int, high_ns: int) -> str:
    times = dict.fromkeys(map(format_time, (low_ns, high_ns)))
    gains = dict.fromkeys(f"{now_ns / max(1, each):.2f}×" for each in (high_ns, low_ns))
    return f"{format_time(now_ns)} would become {' to '.join(times)} ({' to '.join(gains)} as fast)"
