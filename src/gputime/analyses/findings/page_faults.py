"""Kernels that wait for managed memory."""

from collections.abc import Iterator

from gputime.analyses.findings.finding import Finding, Subject, at
from gputime.analyses.unified_memory import stalled_kernels, uses_unified_memory
from gputime.profile.database import literal
from gputime.symbols.spelling import bare_name
from gputime.units import format_bytes

_FEW_FAULTS_NS = 300_000
_PREFETCH = "Move the data first, with cudaMemPrefetchAsync (in OpenACC, a data region)."
_SETTLE = (
    "Keep it on one side, or mark it with cudaMemAdvise (read-mostly, or a preferred location)."
)


def page_faults(subject: Subject) -> Iterator[Finding]:
    if not uses_unified_memory(subject.process):
        return
    here = subject.process.where(subject.on_device, "kernels")
    kernels, stalled_ns = stalled_kernels(here)
    # Where the kernels do little else, it is the story of the GPU's time, whatever the host does.
    dominates = stalled_ns >= max(_FEW_FAULTS_NS, subject.time.account.parts["kernels"] / 2)
    if not kernels or not (dominates or subject.matters(stalled_ns)):
        return
    worst, moved = kernels[0], sum(each.bytes for each in kernels)
    (thrashing,) = here.row("SELECT count(*) FROM page_faults WHERE name = 'thrashing'")
    place = subject.place_of_work("kernels", f"name = {literal(worst.name)}")
    others = " and other kernels" if len(kernels) > 1 else ""
    how = ", thrashing between processors" if thrashing else ""
    yield Finding(
        "page_faults",
        f"{bare_name(worst.name)}{at(place)}{others} waited for page faults while {format_bytes(moved)} "
        f"of managed memory moved{how}.",
        _SETTLE if thrashing else _PREFETCH,
        stalled_ns,
        place,
        {
            "kernel": worst.name,
            "bytes": moved,
            "fault_groups": sum(each.fault_groups or 0 for each in kernels) or None,
            "thrashing": thrashing,
        },
    )
