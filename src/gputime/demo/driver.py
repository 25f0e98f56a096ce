"""Just enough of the CUDA driver API to run the kernels in kernels.ptx."""

import ctypes
from ctypes import Array, byref, c_char, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from gputime.cuda.ids import error_name
from gputime.system.platform_names import DRIVER

_THREADS = 256


class Gpu:
    def __init__(self) -> None:
        self._cuda = ctypes.CDLL(DRIVER)
        self.context, self._module = c_void_p(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(self.context), 0)
        self._call("cuCtxSetCurrent", self.context)
        ptx = Path(__file__).with_name("kernels.ptx").read_bytes()
        self._call("cuModuleLoadData", byref(self._module), ptx)

    def allocate(self, size: int) -> c_uint64:
        address = c_uint64()
        self._call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address

    def upload(self, address: c_uint64, data: "Array[c_char]") -> None:
        self._call("cuMemcpyHtoD_v2", address, data, c_size_t(len(data)))

    def download(self, data: "Array[c_char]", address: c_uint64) -> None:
        self._call("cuMemcpyDtoH_v2", data, address, c_size_t(len(data)))

    def launch(
        self, name: str, source: c_uint64, target: c_uint64, count: int, blocks: int
    ) -> None:
        function = c_void_p()
        self._call("cuModuleGetFunction", byref(function), self._module, name.encode())
        values = (source, target, c_uint32(count))
        arguments = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self._call(
            "cuLaunchKernel", function, blocks, 1, 1, _THREADS, 1, 1, 0, None, arguments, None
        )

    def synchronise(self) -> None:
        self._call("cuCtxSynchronize")

    def _call(self, name: str, *arguments: object) -> None:
        if result := self._cuda[name](*arguments):
            raise RuntimeError(f"{name} failed with {error_name(name, result)}")
