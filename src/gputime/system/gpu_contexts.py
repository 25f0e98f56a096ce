"""Waiting for, and disturbing, the GPU work of this very process."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache

from gputime.cuda.ids import error_name
from gputime.errors import GputimeError
from gputime.system.platform_names import DRIVER

_L2_CACHE_SIZE = 38  # CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
_CACHES_WRITTEN = 4  # its policy of replacement is not documented


def synchronise() -> None:
    """Waits for every context in use. An error of the program's stays for the program to find."""
    for _ in _each_context():
        _driver().cuCtxSynchronize()


@contextmanager
def cache_clearer() -> Iterator[Callable[[], None]]:
    device, size, address = c_int(), c_int(), c_uint64()
    _check("cuCtxGetDevice", byref(device))
    _check("cuDeviceGetAttribute", byref(size), _L2_CACHE_SIZE, device)
    written = c_size_t(_CACHES_WRITTEN * size.value)
    _check("cuMemAlloc_v2", byref(address), written)

    def clear() -> None:
        _check("cuMemsetD8_v2", address, 0, written)
        _check("cuCtxSynchronize")

    try:
        yield clear
    finally:
        _driver().cuMemFree_v2(address)


@cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(DRIVER)
    except OSError as error:
        raise GputimeError(
            f"The NVIDIA driver does not load: {error}.", "`gputime doctor` says more."
        ) from None


def _check(name: str, *arguments: object) -> None:
    if result := _driver()[name](*arguments):
        raise GputimeError(
            f"The cache cannot be cleared: {name} gave {error_name(name, result)}.",
            "It needs a warm-up on this thread, and free memory of four times the L2 cache.",
        )


def _each_context() -> Iterator[None]:
    """Makes each current in turn: this thread's, and the primary ones that are active. It starts none."""
    driver, own, devices = _driver(), c_void_p(), c_int()
    if driver.cuCtxGetCurrent(byref(own)) or driver.cuDeviceGetCount(byref(devices)):
        return  # CUDA has not started
    if own:
        yield
    for device in range(devices.value):
        context, is_active = c_void_p(), c_int()
        driver.cuDevicePrimaryCtxGetState(device, byref(c_uint()), byref(is_active))
        if not is_active or driver.cuDevicePrimaryCtxRetain(byref(context), device):
            continue
        if context.value != own.value and not driver.cuCtxPushCurrent_v2(context):
            yield
            driver.cuCtxPopCurrent_v2(byref(context))
        driver.cuDevicePrimaryCtxRelease_v2(device)
