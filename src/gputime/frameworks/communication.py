"""NCCL, and the other libraries whose kernels move data between GPUs."""

from gputime.frameworks.framework import Framework, KernelKind

_KERNELS = r"^(void )?(nccl|rccl|mscclKernel)"

FRAMEWORK = Framework(
    "NCCL",
    libraries="nccl|mpi",
    kernels=_KERNELS,
    kernel_kinds={KernelKind.COMMUNICATION: _KERNELS},
)
