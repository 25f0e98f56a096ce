"""The kernels of gpu/programs/kernel_flaws.cu, and how to compile GPU code on a machine with no toolkit."""

import struct
import sysconfig
from pathlib import Path

import pytest

from tests.building import TESTS, build
from tests.running import line_of

SOURCE = TESTS / "gpu/programs/kernel_flaws.cu"
FLAWS = {
    "strided": "uncoalesced_access",
    "row_sums": "uncoalesced_access",
    "columns": "bank_conflicts",
    "private_bins": "bank_conflicts",
    "constants": "double_precision",
    "quotients": "double_precision",
    "one_sum": "atomic_contention",
    "tickets": "atomic_contention",
    "window": "local_memory",
    "lookups": "local_memory",
    "sides": "divergence",
    "leaders": "divergence",
}
GRID, BLOCK = (65536, 1, 1), (256, 1, 1)
ARGUMENTS = [
    *(struct.pack("<Q", each << 32) for each in (7, 8)),
    *(struct.pack("<i", each) for each in (1 << 24, 4096)),
]
_NVCC = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin/nvcc")


def flawed_line(kernel):
    return line_of(SOURCE, f"  // {kernel}")


def cubin(source=SOURCE, chip=90, lines=True, **where):
    if not _NVCC.exists():
        pytest.skip("no nvidia-cuda-nvcc")
    flags = ("-cubin", f"-arch=sm_{chip}", "-allow-unsupported-compiler", *["-lineinfo"] * lines)
    return build(
        f"{source.stem}-{chip}-{lines}.cubin", [source], *flags, compiler=str(_NVCC), **where
    )
