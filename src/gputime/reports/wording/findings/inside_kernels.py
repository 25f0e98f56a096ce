from gputime.analyses.findings.inside_kernels import KernelFlaw
from gputime.reports.wording.findings.advice import Advice, Evidence, Wordings, at_main_line
from gputime.symbols.spelling import bare_name

_FIXES = {
    "uncoalesced_access": "Let neighbouring threads use neighbouring addresses, or stage a tile in shared memory.",
    "bank_conflicts": "Pad the array's rows by one element, or let neighbouring threads use neighbouring words.",
    "double_precision": "If float is precise enough, write constants as 0.5f, and call sqrtf and its like.",
    "atomic_contention": "Combine the values within each warp and block first, and make one atomic call for them.",
    "local_memory": "Index the array only with constants, by unrolling its loops, or move it to shared memory. "
    "If the kernel has no array, its registers spill: allow it more.",
    "divergence": "Arrange the work so that the 32 threads of a warp take the same path.",
}
_IF_SHARED = "If many do, combine their values within each warp or block first."


def _flaw(flaw: KernelFlaw) -> Advice:
    evidence: Evidence = {
        "kernel": flaw.kernel,
        "share": flaw.share,
        "samples": flaw.samples,
        "factor": flaw.factor,
    }
    return Advice(
        flaw.kind,
        f"{bare_name(flaw.kernel)} spends about {flaw.share:.0%} of its time {_cause(flaw, at_main_line(flaw.where))}.",
        _IF_SHARED if flaw.kind == "atomic_contention" and not flaw.factor else _FIXES[flaw.kind],
        evidence,
    )


def _cause(flaw: KernelFlaw, at_line: str) -> str:
    factor = flaw.factor or 0
    match flaw.kind:
        case "uncoalesced_access":
            return f"on global memory, where a warp{at_line} touches {factor:.2g} times the sectors that it needs"
        case "bank_conflicts":
            return f"on shared memory, where a warp{at_line} has a {factor:.0f}-way bank conflict"
        case "double_precision":
            return f"on double precision{at_line}, although it loads and stores no doubles"
        case "atomic_contention" if factor:
            return (
                f"on an atomic{at_line}, where {factor:.0f} threads of a block share each address"
            )
        case "atomic_contention":
            return (
                f"on an atomic{at_line}. gputime cannot tell how many threads share its addresses"
            )
        case "local_memory":
            return f"on local memory{at_line}, which is as slow as global memory"
    return f"with at most {factor:.0%} of a warp's threads at work, after the branch{at_line}"


WORDINGS: Wordings = {KernelFlaw: _flaw}
