"""CUDA as test programs see it. Importing this does not initialise it; the first call does."""

import ctypes
from ctypes import c_uint64

HTOD, DTOH, PTOP = 1, 2, 10
PAGEABLE, PINNED, DEVICE = 1, 2, 3
DEFAULT_STREAM = 7

library = ctypes.CDLL("libcuda.so.1")


def _call(function, *arguments):
    library.double_init()
    converted = (
        each.encode()
        if isinstance(each, str)
        else c_uint64(each)
        if isinstance(each, int)
        else each
        for each in arguments
    )
    return library[f"double_{function}"](*converted)


def init():
    _call("init")


def launch(
    symbol="work", ns=1000, stream=DEFAULT_STREAM, blocks=1000, threads=256, call="cudaLaunchKernel"
):
    """With no duration, nothing runs: that is a launch while a graph is being captured."""
    return _call("launch", call, symbol, ns, stream, blocks, threads)


def launch_many(count, symbol="work", ns=100):
    _call("launch_many", symbol, ns, count)


def launch_graph(nodes, ns=1000):
    _call("launch_graph", nodes, ns)


def copy(kind, source, target, size, ns=1000, call="cudaMemcpy", stream=DEFAULT_STREAM):
    _call("copy", call, kind, source, target, size, ns, stream)


def memset(size, value, ns=1000):
    _call("memset", size, value, ns)


def synchronize(stream=None):
    _call("synchronize") if stream is None else _call("synchronize_stream", stream)


def record_event(event, stream):
    _call("record_event", event, stream)


def wait_for_event(stream, event):
    _call("wait_for_event", stream, event)


def call(name, nested=None, result=0, ns=0):
    return _call("call", name, nested, result, ns)


def profiler_start():
    call("cudaProfilerStart", "cuProfilerStart")


def profiler_stop():
    call("cudaProfilerStop", "cuProfilerStop")


def misbehave(how, amount):
    _call("misbehave", how, amount)
