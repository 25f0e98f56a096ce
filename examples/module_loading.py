"""Compiles and loads its kernels anew for every step. With the argument `fixed`, only once."""

import ctypes
import os
import sys
from pathlib import Path

import gputime.demo
from gputime.demo.driver import Gpu

os.environ["CUDA_CACHE_DISABLE"] = "1"  # as on a machine whose home folder is read-only
PTX = Path(gputime.demo.__file__).with_name("kernels.ptx").read_bytes()

gpu, cuda = Gpu(), ctypes.CDLL("libcuda.so.1")
values = gpu.allocate(1 << 24)
for _ in range(100):
    if "fixed" not in sys.argv:
        cuda.cuModuleLoadData(ctypes.byref(ctypes.c_void_p()), PTX)
    gpu.launch("clamp", values, values, 1 << 22, blocks=4096)
gpu.synchronise()
