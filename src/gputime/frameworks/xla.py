"""XLA, the compiler under JAX and TensorFlow. It marks its own work with NVTX ranges."""

import re
from functools import lru_cache
from typing import NamedTuple

from gputime.frameworks.framework import Chore, ChoreFrames, Framework, KernelKind, Phase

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
    telltale_kernels=_FUSION,
    chores=(
        ChoreFrames(
            Chore.COMPILING,
            "XLA",
            r"jax/_src/(compiler\.py:|interpreters/(partial_eval\.py:trace_to_jaxpr|mlir\.py:lower_jaxpr))",
        ),
        ChoreFrames(Chore.STARTING_CUDA, "CUDA", r"jax/_src/xla_bridge\.py:_init_backend$"),
        ChoreFrames(Chore.FILE_IO, "Orbax", r"orbax/checkpoint/"),
    ),
)

NAME = "XLA"
RANGE_DOMAIN = "TSL"
WHOLE_GRAPH = "command_buffer"  # the operation that replays many others as a CUDA graph
OWN_NAME_PREFIX = "Xla:"  # of the names that it gives to GPUs and streams through NVTX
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


class Operation(NamedTuple):
    name: str
    layers: tuple[str, ...]
    phase: Phase | None


_OPERATION_RANGE = re.compile(r"Thunk:#(?:name=(?P<path>.*?),)?hlo_op=(?P<op>[^,#]+)")
_TRANSFORMED = re.compile(r"(?:(?:jvp|transpose|vmap|pmap|remat|custom_[jv][jv]p)\()+(.*?)\)+")
_NOT_A_LAYER = re.compile(
    r"|.*[(),>].*|while|body|cond|branch_\d+_fun|scan|closed_call|checkpoint|remat\w*|shard_map|shmap_body|main"
)
# A fusion's path stops where its members' paths part, so only a known word is taken for an operation.
_PRIMITIVE = re.compile(
    r"dot_general|conv_general_dilated|transpose|reshape|broadcast_in_dim|convert_element_type|concatenate"
    r"|(reduce|scatter|dynamic|select|random|cum|arg|all)[-_a-z]*(sum|max|min|add|slice|_n|bits|window|gather|to_all)"
    r"|add(_any)?|sub|mul|div|neg|max|min|exp|log(1p|istic)?|tanh|erf(_inv)?|r?sqrt|(integer_)?pow|square|abs"
    r"|sin|cos|eq|ne|[lg][te]|and|or|not|xor|iota|pad|rev|slice|split|squeeze|gather|scatter|sort|top_k|psum|copy"
)


def operation_range(hlo_op: str, path: str) -> str:
    return f"Thunk:#name={path},hlo_op={hlo_op}#"


def is_operation(domain: str | None, range_name: str) -> bool:
    return domain == RANGE_DOMAIN and range_name.startswith("Thunk:")


@lru_cache(maxsize=1 << 16)
def operation_in(range_name: str) -> Operation | None:
    """Reads a name such as `Thunk:#name=jit(f)/transpose(jvp(Net))/Dense_0/add,hlo_op=fusion.1#`."""
    if not (match := _OPERATION_RANGE.match(range_name)):
        return None
    path = (match["path"] or "").partition(";")[0]
    parts = [
        found[1] if (found := _TRANSFORMED.fullmatch(each)) else each for each in path.split("/")
    ]
    name = parts.pop() if _PRIMITIVE.fullmatch(parts[-1]) else re.sub(r"[._]\d+$", "", match["op"])
    layers = tuple(each for each in parts if not _NOT_A_LAYER.fullmatch(each))
    phase = Phase.FORWARD if layers or "jvp(" in path else None
    return Operation(name, layers, Phase.BACKWARD if "transpose(" in path else phase)
