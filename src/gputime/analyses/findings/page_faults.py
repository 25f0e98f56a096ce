"""The finding about kernels that wait for managed memory."""

from dataclasses import dataclass

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import Subject
from gputime.analyses.memory.unified import stalled_kernels
from gputime.profile.database import literal

_FEW_FAULTS_NS = 300_000


@dataclass(frozen=True, kw_only=True)
class PageFaults(Flaw):
    kernel: str  # the one that waited longest
    stalled_kernels: int
    bytes: int
    fault_groups: int | None
    thrashing: int


def page_faults(subject: Subject) -> PageFaults | None:
    # No kernel can have waited for longer than all kernels ran.
    if not subject.process.uses_unified_memory or not subject.is_worst(
        subject.work.groups.total("ns")
    ):
        return None
    here = subject.profile.where(
        f"device IS NOT DISTINCT FROM {literal(subject.time.account.device)}", "kernels"
    )
    stalls = stalled_kernels(here)
    # Where the kernels do little else, it is the story of the GPU's time, whatever the CPU does.
    dominates = stalls.stalled_ns >= max(_FEW_FAULTS_NS, subject.time.totals.times.kernels / 2)
    if not stalls.kernels or not (
        subject.matters(stalls.stalled_ns) or (dominates and subject.is_worst(stalls.stalled_ns))
    ):
        return None
    worst = stalls.kernels[0].name
    fields = subject.blame(
        stalls.stalled_ns, subject.work.where(lambda label: label.name == worst).groups
    )
    fields["example"] = stalls.most_stalled_launches[worst]
    return PageFaults(
        kernel=worst,
        stalled_kernels=len(stalls.kernels),
        bytes=sum(each.bytes for each in stalls.kernels),
        fault_groups=sum(each.fault_groups or 0 for each in stalls.kernels) or None,
        thrashing=here.row("SELECT count(*) FROM page_faults WHERE name = 'thrashing'")[0],
        **fields,
    )
