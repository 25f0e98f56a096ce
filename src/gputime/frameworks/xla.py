"""XLA, the compiler under JAX and TensorFlow. It marks its own work with NVTX ranges."""

import re

from gputime.frameworks.framework import Framework, KernelKind

_FUSION = r"(^|\s)(loop|input|gemm|triton|wrapped|copy|transpose|concatenate)\w*_fusion(_\w+)?$"

FRAMEWORK = Framework(
    "JAX",
    packages=r"jax\w*|flax|tensorflow|keras",
    kernels=rf"\b(Eigen|xla|stream_executor|tensorflow)::|{_FUSION}",
    kernel_kinds={
        KernelKind.LAYOUT: r"transpose\w*_fusion|tensorflow::.*SwapDimension",
        KernelKind.MATRIX_PRODUCT: r"gemm\w*_fusion",
        KernelKind.REDUCTION: r"reduce\w*_fusion",
        KernelKind.INDEXING: r"(scatter|gather|slice)\w*_fusion",
        KernelKind.CAST_OR_COPY: r"(convert|copy|concatenate)_fusion",
        KernelKind.ELEMENTWISE: r"loop\w*_fusion|EigenMetaKernel",
    },
    caching_kernels=_FUSION,
)

NAME = "XLA"
RANGE_DOMAIN = "TSL"
# It frees small pieces of pinned memory with this call, which its user cannot prevent.
OWN_FREE = "cuMemFreeHost"
# The modules that its autotuner tries out have no program id.
RUNNING_FUNCTION = re.compile(r"XlaModule:#(?:.*,)?hlo_module=(.+),program_id=\d+#")


def compiled_function(domain: str | None, range_name: str) -> str | None:
    """Returns the function that XLA compiles during this range, or None for any other range."""
    if domain != RANGE_DOMAIN or not range_name.startswith("XlaCompile:"):
        return None
    module = re.search(r"module=([^,#]*)", range_name)
    return module[1] if module else ""


def function_run_in(range_name: str) -> str | None:
    """Returns the user's function that runs during this range, or None for XLA's other ranges."""
    match = RUNNING_FUNCTION.fullmatch(range_name)
    return match[1] if match else None
