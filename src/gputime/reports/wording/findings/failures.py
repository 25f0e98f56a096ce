from math import prod

from gputime.analyses.findings.failures import FailedCall
from gputime.cuda.failures import RequestedLaunch, common_error_name
from gputime.reports.wording.findings.advice import Advice, Wordings, at_main_line
from gputime.symbols.spelling import without_signature

_MAX_THREADS = 1024
_MAX_BLOCK_Z = 64
_MAX_GRID_YZ = 65_535
_DEFAULT_SHARED_BYTES = 48 * 1024

_KERNEL_FAULT = (
    "an earlier kernel faulted, and every later call repeats its error",
    "Find the access with `compute-sanitizer PROGRAM`.",
)
_OUT_OF_MEMORY = ("there was not enough free memory", "Allocate less, or free memory first.")
_WRONG_ARCHITECTURE = (
    "the program holds no code for this GPU",
    "Rebuild for this GPU, for example with `nvcc -arch=native`.",
)
_CAUSES = {
    "memoryallocation": _OUT_OF_MEMORY,
    "outofmemory": _OUT_OF_MEMORY,
    "illegaladdress": _KERNEL_FAULT,
    "misalignedaddress": _KERNEL_FAULT,
    "illegalinstruction": _KERNEL_FAULT,
    "launchfailure": _KERNEL_FAULT,
    "launchfailed": _KERNEL_FAULT,
    "assert": _KERNEL_FAULT,
    "nokernelimagefordevice": _WRONG_ARCHITECTURE,
    "nobinaryforgpu": _WRONG_ARCHITECTURE,
    "unsupportedptxversion": (
        "the program was built with a newer toolkit than the driver supports",
        "Update the driver, or rebuild with `nvcc -arch=native`.",
    ),
    "launchoutofresources": (
        "a block needs more registers than one multiprocessor has",
        "Use fewer threads a block, or add `__launch_bounds__`.",
    ),
    "invaliddevice": ("there is no GPU with that number", "Check CUDA_VISIBLE_DEVICES."),
}


def _failed_call(flaw: FailedCall) -> Advice:
    cause, fix = _explain(flaw.error, flaw.shape)
    kernel = f" of {without_signature(flaw.kernel)[:50]}" if flaw.kernel else ""
    repeats = f" ({flaw.calls:,} calls in all)" if flaw.calls > 1 else ""
    return Advice(
        "failed_call",
        f"{flaw.call}{kernel}{at_main_line(flaw.where)} "
        f"failed with {flaw.error}{repeats}{f': {cause}' if cause else ''}.",
        fix,
        {
            "call": flaw.call,
            "error": flaw.error,
            "calls": flaw.calls,
            "first_ns": flaw.first_ns,
            "kernel": flaw.kernel,
        },
    )


def _explain(error: str, shape: RequestedLaunch | None) -> tuple[str | None, str]:
    """Returns the likely cause, where one is known, and what to do."""
    if known := _CAUSES.get(common_error_name(error)):
        return known
    return (shape and _shape_fault(shape)) or (None, "Check the result of this call.")


def _shape_fault(shape: RequestedLaunch) -> tuple[str, str] | None:
    if prod(shape.block) > _MAX_THREADS:
        return (
            f"it asked for {prod(shape.block):,} threads a block, and the limit is {_MAX_THREADS:,}",
            "Use smaller blocks and more of them, and check cudaGetLastError() after launching.",
        )
    if 0 in shape.grid or 0 in shape.block:
        return "its grid or block is empty", "Round the grid size up, and skip empty launches."
    if shape.block[2] > _MAX_BLOCK_Z:
        return f"a block's z is limited to {_MAX_BLOCK_Z}", "Put the long side in x."
    if max(shape.grid[1:]) > _MAX_GRID_YZ:
        return f"a grid's y and z are limited to {_MAX_GRID_YZ:,}", "Put the long side in x."
    if shape.shared_bytes > _DEFAULT_SHARED_BYTES:
        return (
            f"it asked for {shape.shared_bytes:,} bytes of shared memory, more than it is allowed",
            "Ask for less, or raise cudaFuncAttributeMaxDynamicSharedMemorySize.",
        )
    return None


WORDINGS: Wordings = {FailedCall: _failed_call}
