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

SEND_OR_RECEIVE = "send or receive"
# By a pattern in the name of a call or a kernel, without its case and underscores. The first that fits counts.
OPERATIONS = {
    "reduce-scatter": "reducescatter",
    "all-reduce": "allreduce|crossdevicereduce",
    "all-gather": "allgather",
    "all-to-all": "alltoall|dispatch|combine",
    "broadcast": "broadcast|bcast",
    SEND_OR_RECEIVE: "sendrecv",
    "send": "send",
    "receive": "recv",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    "barrier": "barrier",
}
POINT_TO_POINT = (SEND_OR_RECEIVE, "send", "receive")


def bus_factor(operation: str, ranks: int) -> float:
    """Returns how many times its size an operation sends over each rank's link, as nccl-tests counts it."""
    if operation == "all-reduce":
        return 2 * (ranks - 1) / ranks
    return ranks - 1 if operation in ("all-gather", "reduce-scatter") else 1
