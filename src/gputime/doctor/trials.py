"""What the doctor runs in processes of their own. Each prints a line for each thing that it tries,
so that a crash costs only the rest.

Usage: python -m gputime.doctor.trials TRIAL [CUPTI]
"""

import ctypes
import os
import sys
from ctypes import byref, c_void_p
from pathlib import Path

from gputime.counters.chip import Cupti
from gputime.demo.driver import Gpu
from gputime.recording.environment import native_library

BLOCKS, BYTES, RANGE = 37, 4096, "self-test"
COUNTER = "sm__ctas_launched.sum"
APIS = (
    "callbacks",
    "activity",
    "unified_memory",
    "legacy_events",
    "legacy_metrics",
    "range_profiler",
    "pm_sampling",
    "pc_sampling",
)
_MISSING = -1
_NVTX_DOMAIN = 5


def workload() -> None:
    gpu, nvtx = Gpu(), ctypes.CDLL(str(native_library("demo_ranges")))
    values = gpu.allocate(BYTES)
    nvtx.push(RANGE.encode())
    gpu.upload(values, ctypes.create_string_buffer(BYTES))
    gpu.launch("clamp", values, values, BYTES // 4, BLOCKS)
    gpu.synchronise()
    nvtx.pop()


def apis(path: str) -> None:
    cupti, checks = Cupti(Path(path)).library, ctypes.CDLL(str(native_library("api_check")))
    handle = c_void_p(cupti._handle)
    gpu = Gpu()
    values = gpu.allocate(BYTES)
    for api in APIS:
        print(api, _result_name(cupti, checks[f"check_{api}"](handle)), flush=True)

    def launch() -> None:
        gpu.launch("clamp", values, values, BYTES // 4, BLOCKS)
        gpu.synchronise()

    value = ctypes.c_double()
    result = checks.read_counter(
        handle, gpu.context, COUNTER.encode(), ctypes.CFUNCTYPE(None)(launch), byref(value)
    )
    print("counter", _result_name(cupti, result) if result else f"{value.value:g}", flush=True)


def nvtx_route(soname: str) -> None:
    """As someone's own tool would: CUPTI by its bare name, and NVTX through CUPTI's callbacks."""
    cupti = ctypes.CDLL(soname, winmode=0)  # Python's own mode would not search PATH
    subscriber, seen = c_void_p(), []
    callback = ctypes.CFUNCTYPE(None, c_void_p, ctypes.c_int)(lambda _, domain: seen.append(domain))
    result = cupti.cuptiSubscribe(byref(subscriber), callback, None)
    result = result or cupti.cuptiEnableDomain(1, subscriber, _NVTX_DOMAIN)
    ctypes.CDLL(str(native_library("demo_ranges"))).push(RANGE.encode())
    print(
        "nvtx",
        _result_name(cupti, result) if result or _NVTX_DOMAIN in seen else "silent",
        flush=True,
    )


def _result_name(cupti: ctypes.CDLL, result: int) -> str:
    if result in (0, _MISSING):
        return "missing" if result else "works"
    name = ctypes.c_char_p()
    cupti.cuptiGetResultString(result, byref(name))
    return (name.value or b"").decode() or f"error {result}"


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    if sys.argv[1] != "workload":
        os._exit(0)  # CUPTI would call back into a Python that has ended
