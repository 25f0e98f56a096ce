"""NCCL, and the other libraries whose kernels move data between GPUs."""

from gputime.frameworks.framework import Framework, KernelKind

_KERNELS = "|".join((
    r"^(void )?(nccl|rccl|msccl|nvshmem|rocshmem)",
    r"\b(deep_ep|mscclpp|nvshmem\w*|quickreduce)::",
    r"\bcross_device_reduce_\dstage",  # vLLM's and SGLang's own all-reduce
    r"\b(multimem|one_shot|two_shot)_(all_reduce|all_gather|reduce_scatter)\w*kernel",  # PyTorch's symmetric memory
    r"c10d::symmetric_memory::(barrier|put_signal|wait_signal)_kernel",
    r"(one|two)ShotAllReduceKernel|\ballreduce_fusion_kernel",  # TensorRT-LLM and FlashInfer
    r"\bk?userbuffers_",  # Transformer Engine
))  # fmt: skip

FRAMEWORK = Framework(
    "NCCL",
    libraries="nccl|mpi",
    kernels=_KERNELS,
    kernel_kinds={KernelKind.COMMUNICATION: _KERNELS},
)
