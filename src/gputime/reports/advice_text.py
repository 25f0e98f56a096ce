"""Findings and projections, as sentences."""

from collections.abc import Sequence

from rich.text import Text

from gputime.reports.names import short_names
from gputime.reports.prose import paragraph
from gputime.reports.wording.findings.finding import Finding
from gputime.reports.wording.what_if import Projection
from gputime.units import format_time, listed

_FINDINGS_SHOWN = 3


def finding_lines(findings: Sequence[Finding], width: int, brief: bool) -> list[Text]:
    if not findings:
        return []
    shown = findings[: _FINDINGS_SHOWN if brief else None]
    more = f" ({len(shown)} of {len(findings)})" if len(shown) < len(findings) else ""
    lines = [Text(), Text(f"At stake  What to fix{more}", "bold")]
    for finding in shown:
        is_failure = finding.at_stake_ns is None
        lead = f"{'failed' if is_failure else format_time(finding.at_stake_ns):>8}  "
        style = "bold red" if is_failure else "bold yellow"
        lines += paragraph(
            lead, f"{finding.message} {finding.fix}", width, style, 4 if brief else None
        )
    return lines


def projection_lines(projection: Projection, width: int) -> list[Text]:
    times = dict.fromkeys(format_time(each) for each in (projection.low_ns, projection.high_ns))
    gains = dict.fromkeys(
        f"{projection.wall_ns / max(1, each):.2f}×"
        for each in (projection.high_ns, projection.low_ns)
    )
    result = (
        f"With {listed(projection.changes)}, {format_time(projection.wall_ns)} would become "
        f"{' to '.join(times)} ({' to '.join(gains)} as fast)."
    )
    lines = [Text(), *paragraph("What if: ", result, width)]
    if capped := projection.capped_kernels:
        names = short_names((each.name for each in capped[:4]), 30)
        limits = [f"{names.get(each.name)} ({each.speed_up:.1f}×)" for each in capped]
        lines += paragraph("  ", f"Too few blocks to use all the cores: {listed(limits)}.", width)
    return lines + paragraph("  ", " ".join(projection.assumptions), width)
