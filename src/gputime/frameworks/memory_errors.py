"""Reads the sizes in the out-of-memory messages of PyTorch, CuPy and XLA."""

import re
from typing import NamedTuple

_SIZE = r"(?P<number>\d[\d,]{0,24}(\.\d{1,9})?) ?(?P<unit>[KMGT]iB|bytes|B)\b"
_REQUESTED = (rf"(ried|rying) to allocate {_SIZE}", rf"ut of memory allocating {_SIZE}")
_ALLOCATED = (rf"{_SIZE} (is allocated by PyTorch|already allocated)",)
_UNUSED = (rf"{_SIZE} is reserved by PyTorch but unallocated",)
_BYTES = {"bytes": 1, "B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}


class Sizes(NamedTuple):
    requested: int | None
    allocated: int | None  # by tensors
    unused: int | None  # in the cache, but in pieces that were too small


def sizes_in(message: str) -> Sizes:
    return Sizes(*(_size(message, each) for each in (_REQUESTED, _ALLOCATED, _UNUSED)))


def _size(message: str, patterns: tuple[str, ...]) -> int | None:
    found = next(filter(None, (re.search(each, message) for each in patterns)), None)
    return round(float(found["number"].replace(",", "")) * _BYTES[found["unit"]]) if found else None
