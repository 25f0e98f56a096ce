"""What a failed call most likely means."""

import re
from dataclasses import dataclass
from math import prod

_MAX_THREADS = 1024
_MAX_BLOCK_Z = 64
_MAX_GRID_YZ = 65_535
_DEFAULT_SHARED_BYTES = 48 * 1024

# Programs provoke these on purpose, to ask a question.
_EXPECTED = (
    "notready", "peeraccessalreadyenabled", "hostmemoryalreadyregistered", "cudartunloading",
    "deinitialized", "graphexecupdatefailure",
)  # fmt: skip
_PROBING_CALLS = re.compile(r"^cu(?!da)\w*Get|PointerGetAttributes|GetLastError|PeekAtLastError")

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


@dataclass(frozen=True)
class LaunchShape:
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int


def is_expected(call: str, error: str) -> bool:
    return _common_name(error) in _EXPECTED or bool(_PROBING_CALLS.search(call))


def explain(error: str, shape: LaunchShape | None) -> tuple[str | None, str]:
    """The likely cause, where one is known, and what to do."""
    if known := _CAUSES.get(_common_name(error)):
        return known
    return (shape and _shape_fault(shape)) or (None, "Check the result of this call.")


def _common_name(error: str) -> str:
    return error.replace("_", "").lower().removeprefix("cudaerror")


def _shape_fault(shape: LaunchShape) -> tuple[str, str] | None:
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
