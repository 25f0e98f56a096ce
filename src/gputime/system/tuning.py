"""Settings of our own process that make it start and compute faster."""

import os
import sys


def use_one_blas_thread() -> None:
    """For ourselves, before NumPy loads: it would start a thread for each core, and we need none."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def keep_freed_memory() -> None:
    """Or glibc gives each of NumPy's large arrays back, and faults it in again for the next slice."""
    import ctypes

    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
        mallopt(top_pad, 64 << 20)  # the heaps of other threads ignore the trim threshold
