"""Tells the collector about an out-of-memory error that ended the program, and about CuPy's arrays.

The collector runs this file inside the profiled program, whose Python may be as old as 3.10 and
need not have gputime installed. Nearly every run loads it, so it does nothing until it has to.
"""

import atexit
import builtins
import os
import sys
from typing import Any

__builtins__ = builtins  # the collector runs this without it, and an import from C needs it
_COLLECTOR_PATH = os.environ.get("CUDA_INJECTION64_PATH")
_PID = os.getpid()
_LONGEST_MESSAGE, _MOST_FRAMES, _MOST_CAUSES = 1000, 150, 10


def _collector() -> Any:
    import ctypes

    return ctypes.PyDLL(_COLLECTOR_PATH or "")  # which keeps the GIL during a call


def _is_out_of_gpu_memory(error: BaseException) -> bool:
    package, text = type(error).__module__.partition(".")[0], str(error)[:_LONGEST_MESSAGE].lower()
    if type(error).__name__ == "OutOfMemoryError":
        return package in ("torch", "cupy")
    return any(each in text for each in ("cuda out of memory", "cuda error: out of memory")) or (
        package in ("jax", "jaxlib", "builtins")
        and text.startswith("resource_exhausted")
        and "memory" in text
    )


def _report_last_error() -> None:
    """Python keeps an uncaught exception in `sys.last_value`. One that the program handled is no failure."""
    try:
        error = getattr(sys, "last_value", None) if os.getpid() == _PID else None
        for _ in range(_MOST_CAUSES):
            if error is None or _is_out_of_gpu_memory(error):
                break
            error = error.__cause__ or error.__context__
        if error is None or not _is_out_of_gpu_memory(error):
            return
        import json
        import traceback

        frames = [
            (frame.f_code.co_filename.replace(os.sep, "/"), line, frame.f_code.co_name)
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        report = {"message": str(error)[:_LONGEST_MESSAGE], "frames": frames[-_MOST_FRAMES:]}
        _collector().gputime_note_out_of_memory(json.dumps(report).encode())
    except Exception:  # the program's exit must look as it does without us
        pass


atexit.register(_report_last_error)


def _watch_cupy(base: Any) -> None:
    import ctypes

    note = _collector().gputime_note_tensor
    note.argtypes, note.restype = (ctypes.c_uint32, ctypes.c_uint64, ctypes.c_int64), None

    class Hook(base):  # type: ignore[misc]
        name = "gputime"

        def malloc_postprocess(self, device_id: int, mem_ptr: int, mem_size: int, **_: Any) -> None:
            if mem_ptr:
                note(device_id, mem_ptr, mem_size)

        def free_preprocess(self, device_id: int, mem_ptr: int, mem_size: int, **_: Any) -> None:
            if mem_ptr:
                note(device_id, mem_ptr, -mem_size)

    Hook().__enter__()


def switch(watches_arrays: bool) -> str:
    """Returns "later" if it wants to be called again, because CuPy may still be imported."""
    if watches_arrays:
        if not (base := getattr(sys.modules.get("cupy.cuda.memory_hook"), "MemoryHook", None)):
            return "later"
        _watch_cupy(base)
    return "switched"
