"""Smooths a signal on the GPU, with the flaws that first versions have. Needs only the driver."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from gputime.demo.driver import Gpu
from gputime.recording.environment import native_library

SAMPLES = 1 << 24
BYTES = 4 * SAMPLES
FRAMES = 20
PASSES = 30

nvtx = ctypes.CDLL(str(native_library("demo_ranges")))


@contextmanager
def nvtx_range(name: str) -> Iterator[None]:
    nvtx.push(name.encode())
    yield
    nvtx.pop()


def main() -> None:
    gpu = Gpu()
    signal = ctypes.create_string_buffer(b"\x3f" * BYTES, BYTES)
    front, back = gpu.allocate(BYTES), gpu.allocate(BYTES)
    for _ in range(FRAMES):
        with nvtx_range("frame"):
            gpu.upload(front, signal)
            with nvtx_range("filter"):
                for _ in range(PASSES):
                    gpu.launch("smooth", front, back, SAMPLES, blocks=2048)
                    front, back = back, front
            gpu.launch("clamp", front, back, SAMPLES, blocks=8)
            gpu.download(signal, back)


if __name__ == "__main__":
    main()
