from gputime.analyses.findings.kernels import LowOccupancy, SmallGrid
from gputime.frameworks.known import OPENACC
from gputime.reports.wording.findings.advice import Advice, Wordings, at_main_line
from gputime.symbols.spelling import bare_name
from gputime.units import counted, format_bytes

_OCCUPANCY_FIXES = {
    "registers": "Use fewer registers (__launch_bounds__, -maxrregcount), unless it is compute-bound.",
    "shared memory": "Use less shared memory a block, or more threads to share it.",
    "blocks": "Use at least 64 threads a block.",
    "warps": "Use 128 to 512 threads a block.",
}


def _small_grid(flaw: SmallGrid) -> Advice:
    return Advice(
        "small_grid",
        f"{bare_name(flaw.kernel)}{at_main_line(flaw.where)} runs {counted(flaw.blocks, 'block')} on a GPU with "
        f"{flaw.multiprocessors} multiprocessors.",
        f"Split its work into at least {flaw.multiprocessors} blocks, or run several side by side.",
        {"kernel": flaw.kernel, "blocks": flaw.blocks, "multiprocessors": flaw.multiprocessors},
        fix_in={
            OPENACC: "Give the region more iterations in parallel, for example with `collapse`."
        },
    )


def _low_occupancy(flaw: LowOccupancy) -> Advice:
    limit, share = flaw.occupancy.limit, flaw.occupancy.share
    cause = {
        "registers": f"its {flaw.registers} registers a thread",
        "shared memory": f"its {format_bytes(flaw.shared_bytes)} of shared memory a block",
    }.get(limit, f"its {counted(flaw.threads, 'thread')} a block")
    return Advice(
        "low_occupancy",
        f"{bare_name(flaw.kernel)}{at_main_line(flaw.where)} is held to {share:.0%} occupancy by {cause}.",
        _OCCUPANCY_FIXES[limit],
        {"kernel": flaw.kernel, "occupancy": share, "limit": limit},
    )


WORDINGS: Wordings = {SmallGrid: _small_grid, LowOccupancy: _low_occupancy}
