"""Runs a PyTorch program on the CPU, with a launch on the double of CUDA in each of its operators.

    python launch_in_each_operator.py PROGRAM.py [ARGUMENT]...

So the collector sees the stacks and the autograd nodes that it would see on a GPU. The kernel is
named after the operator, and takes a nanosecond for each 16 elements of the operator's inputs.
"""

import runpy
import sys
from pathlib import Path

import double_cuda as cuda
import torch
from torch._C import DispatchKey

OPERATORS = [
    "mm", "addmm", "bmm", "convolution", "convolution_backward", "relu", "threshold_backward", "mul.Tensor",
    "add.Tensor", "add_.Tensor", "tanh", "tanh_backward", "sum.dim_IntList", "mean.dim", "_softmax", "cat",
    "fill_.Scalar",
]  # fmt: skip
# This key is dispatched just before the CPU's own kernels, and none of these operators uses it.
_BELOW = torch._C._dispatch_keyset_full_after(DispatchKey.BackendSelect)
# As in an installed package, so that its line is never taken for the user's.
_LAUNCHER = """
def launching(keys, *args, **kwargs):
    launch(name, ns=1000 + sum(each.numel() for each in args if is_tensor(each)) // 16)
    if name in ("mul", "add", "add_") and not is_tensor(args[1]):
        args = args[0], args[0].new_tensor(args[1])
    return operator.redispatch(keys & below, *args, **kwargs)
"""

library = torch.library.Library("aten", "IMPL")
for name in OPERATORS:
    packet, _, overload = name.partition(".")
    scope = {
        "name": packet,
        "operator": getattr(getattr(torch.ops.aten, packet), overload or "default"),
        "launch": cuda.launch,
        "is_tensor": torch.is_tensor,
        "below": _BELOW,
    }
    exec(compile(_LAUNCHER, str(Path(torch.__file__).with_name("launching.py")), "exec"), scope)
    library.impl(name, scope["launching"], "BackendSelect", with_keyset=True)

sys.argv = sys.argv[1:]
sys.path.insert(0, str(Path(sys.argv[0]).parent))
runpy.run_path(sys.argv[0], run_name="__main__")
