from gputime.analyses.findings.page_faults import PageFaults
from gputime.reports.wording.findings.advice import Advice, Wordings, at_main_line
from gputime.symbols.spelling import bare_name
from gputime.units import format_bytes

_PREFETCH = "Move the data first, with cudaMemPrefetchAsync (in OpenACC, a data region)."
_SETTLE = (
    "Keep it on one side, or mark it with cudaMemAdvise (read-mostly, or a preferred location)."
)


def _page_faults(flaw: PageFaults) -> Advice:
    others = " and other kernels" if flaw.stalled_kernels > 1 else ""
    how = ", thrashing between processors" if flaw.thrashing else ""
    return Advice(
        "page_faults",
        f"{bare_name(flaw.kernel)}{at_main_line(flaw.where)}{others} waited for page faults while "
        f"{format_bytes(flaw.bytes)} of managed memory moved{how}.",
        _SETTLE if flaw.thrashing else _PREFETCH,
        {
            "kernel": flaw.kernel,
            "bytes": flaw.bytes,
            "fault_groups": flaw.fault_groups,
            "thrashing": flaw.thrashing,
        },
    )


WORDINGS: Wordings = {PageFaults: _page_faults}
