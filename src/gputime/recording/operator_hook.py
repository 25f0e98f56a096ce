"""Tells the collector which PyTorch operator is running, and on what inputs.

The collector runs this file inside the profiled program, whose Python may be as old as 3.10 and
need not have gputime installed. So it imports only PyTorch and the standard library.
"""

import builtins
import ctypes
import os
import sys
from typing import Any

import torch
from torch.utils import _python_dispatch as dispatch

__builtins__ = builtins  # the collector runs this without it, and an import from C needs it
# With PyDLL the GIL is kept, so that the collector's calls do not let other threads in.
_collector = ctypes.PyDLL(os.environ["CUDA_INJECTION64_PATH"])
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_SNAPSHOT = torch._C.DispatchKey.PythonTLSSnapshot
_LONGEST_LIST = 8
_is_forked = False


def _describe(value: Any) -> str:
    """Returns a Python expression such as `bfloat16[8,512]`. What cannot affect the work is `_`."""
    if isinstance(value, torch.Tensor):
        if value.is_nested:
            return "_"
        sizes = ",".join(map(str, value.shape)) or "()"
        return f"{str(value.dtype).removeprefix('torch.')}[{sizes}]"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_describe, value))}]" if len(value) <= _LONGEST_LIST else "_"
    return str(value) if isinstance(value, int) else "_"


def _is_composite(operator: Any) -> bool:
    """Returns whether the operator only calls others. In inference mode those arrive here whole."""
    if getattr(operator, "namespace", None) != "aten":
        return False
    name, has_kernel = operator.name(), torch._C._dispatch_has_kernel_for_dispatch_key
    return bool(
        torch._C._dispatch_has_kernel(name)
        and has_kernel(name, _COMPOSITE)
        and not any(has_kernel(name, key) for key in ("CUDA", "CompositeExplicitAutograd"))
    )


class _Watcher(dispatch.TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_forked:
            return operator(*args, **kwargs)
        try:
            call = f"{operator.name().partition('.')[0]}\t{', '.join(map(_describe, args))}"
            is_taken_apart = _is_composite(operator) and not any(map(_is_special, args))
        except Exception:  # an operator that we cannot describe must still run
            call, is_taken_apart = "(unknown)\t", False
        _collector.gputime_begin_operator(call.encode())
        try:
            if is_taken_apart:
                with self:
                    return operator._op_dk(_COMPOSITE, *args, **kwargs)
            return operator(*args, **kwargs)
        finally:
            _collector.gputime_end_operator()


def _is_special(value: Any) -> bool:
    """Returns whether this is a tensor that may have its own version of a composite operator."""
    return isinstance(value, torch.Tensor) and (
        type(value) not in (torch.Tensor, torch.nn.Parameter)
        or value.layout != torch.strided
        or value.is_nested
    )


_watcher = _Watcher()


def switch(on: bool) -> str:
    """Returns "switched", "later" if this is a bad moment, or else the reason why it cannot watch.

    It is called between any two instructions of the program, so it must not disturb the stack of
    dispatch modes while PyTorch or the program is in the middle of using it.
    """
    if sys.is_finalizing():
        return "later"
    try:
        if torch._C._current_graph_task_id() != -1 or torch._guards.CompileContext.try_get():
            return "later"
        if _is_inside_an_operator():
            return "later"
        if not on:
            if dispatch._get_current_dispatch_mode() is not _watcher:
                return "later"
            _watcher.__exit__(None, None, None)
        elif torch._C._len_torch_dispatch_stack() or dispatch.is_in_torch_dispatch_mode():
            return "later"
        elif not hasattr(dispatch.TorchDispatchMode, "ignore_compile_internals"):
            return f"it needs PyTorch 2.8 or later, and this is {torch.__version__}"
        else:
            _watcher.__enter__()
    except Exception as error:
        return repr(error)
    return "switched"


def _is_inside_an_operator() -> bool:
    """The dispatcher also runs Python code between choosing a mode and calling it, to look up the operator."""
    if torch._C._dispatch_tls_is_dispatch_key_excluded(_SNAPSHOT):
        return True
    frame = sys._getframe().f_back
    while frame and not (
        frame.f_code.co_name == "__torch_dispatch__"
        or frame.f_code.co_filename == torch._ops.__file__
    ):
        frame = frame.f_back
    return frame is not None


def _leave_a_forked_child_alone() -> None:
    """A DataLoader's worker would stay watched for good, since it launches nothing."""
    global _is_forked
    _is_forked = True
    switch(False)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_a_forked_child_alone)
