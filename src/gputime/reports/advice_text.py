"""Findings and projections, as sentences."""

from collections.abc import Sequence

from rich.text import Text

from gputime.reports.names import short_names
from gputime.reports.prose import paragraph
from gputime.reports.wording.findings.finding import Finding
from gputime.reports.wording.what_if import Projection
from gputime.units import format_time, listed

_FINDINGS_SHOWN = 3


def finding_lines(
    findings: Sequence[Finding], width: int, brief: bool, per_step: bool
) -> list[Text]:
    if not findings:
        return []
    shown = findings[: _FINDINGS_SHOWN if brief else None]
    more = f" ({len(shown)} of {len(findings)})" if len(shown) < len(findings) else ""
    lines = [Text(), Text(f"{'Per step' if per_step else 'At stake'}  What to fix{more}", "bold")]
    for finding in shown:
        text, stake, style = f"{finding.message} {finding.fix}", "failed", "bold red"
        if finding.at_stake_ns is not None:
            stake, style = format_time(finding.at_stake_ns / (finding.steps or 1)), "bold yellow"
            if per_step and not finding.steps:
                text, stake = f"{stake} of the whole run: {text}", "-"
        lines += paragraph(f"{stake:>8}  ", text, width, style, 4 if brief else None)
    return lines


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
