"""Tells real failures of CUDA calls from the errors that programs provoke on purpose."""

import re
from dataclasses import dataclass

# Programs provoke these on purpose, to ask a question.
_EXPECTED = (
    "notready", "peeraccessalreadyenabled", "hostmemoryalreadyregistered", "cudartunloading",
    "deinitialized", "graphexecupdatefailure",
)  # fmt: skip
_PROBING_CALLS = re.compile(r"^cu(?!da)\w*Get|PointerGetAttributes|GetLastError|PeekAtLastError")
DEVICE_ALLOCATORS = (
    "cudaMalloc", "cudaMallocAsync", "cudaMallocFromPoolAsync", "cudaMallocPitch", "cudaMalloc3D", "cuMemAlloc",
    "cuMemAllocAsync", "cuMemAllocFromPoolAsync", "cuMemAllocPitch", "cuMemCreate",
)  # fmt: skip


@dataclass(frozen=True)
class RequestedLaunch:
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int


def is_expected(call: str, error: str) -> bool:
    return common_error_name(error) in _EXPECTED or bool(_PROBING_CALLS.search(call))


def is_out_of_memory(error: str | None) -> bool:
    return common_error_name(error or "") in ("memoryallocation", "outofmemory")


def common_error_name(error: str) -> str:
    """Returns the part of the name that the runtime's and the driver's errors share."""
    return error.replace("_", "").lower().removeprefix("cudaerror")
