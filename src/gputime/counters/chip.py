"""What CUPTI's host API knows of a chip. CUPTI may crash, so only subprocesses load it."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gputime.system.platform_names import BESIDE_CUPTI, DRIVER

_RANGE_PROFILER, _PM_SAMPLING = 0, 1
_USUAL_ENDINGS = (".sum", ".ratio", ".avg.pct_of_peak_sustained_elapsed")  # by type of metric


class CuptiFailure(Exception):
    pass


class Properties(NamedTuple):
    description: str
    unit: str


class Cupti:
    def __init__(self, path: Path) -> None:
        # CUPTI opens these by bare name, and could get another release's.
        for sibling in BESIDE_CUPTI:
            with suppress(OSError):
                ctypes.CDLL(str(path.with_name(sibling)))
        self.library = ctypes.CDLL(str(path))

    def call(self, name: str, *fields: object, last_bytes: int = 8) -> list[int]:
        """Each of these functions takes one struct: its size, a null, and fields of eight bytes."""
        if not hasattr(self.library, name):
            raise CuptiFailure(f"{name} is missing")
        kept: list[Any] = [
            ctypes.create_string_buffer(each.encode()) if isinstance(each, str) else each
            for each in fields
        ]
        values = [
            ctypes.addressof(each) if isinstance(each, ctypes.Array) else each for each in kept
        ]
        struct = (ctypes.c_uint64 * (2 + len(fields)))(8 + 8 * len(fields) + last_bytes, 0, *values)
        if result := self.library[name](struct):
            words = ctypes.c_char_p()
            self.library.cuptiGetResultString(result, ctypes.byref(words))
            raise CuptiFailure(f"{name} gave {words.value.decode() if words.value else result}")
        return list(struct)[2:]

    def chips(self) -> list[str]:
        count, names = self.call("cuptiProfilerHostGetSupportedChips", 0, 0)
        return _texts(names, count)

    def first_gpus_chip(self) -> str:
        if result := ctypes.CDLL(DRIVER).cuInit(0):
            raise CuptiFailure(f"cuInit gave error {result}")
        self.call("cuptiProfilerInitialize")
        return _text(self.call("cuptiDeviceGetChipName", 0, 0)[1])


class Chip:
    def __init__(self, cupti: Cupti, name: str, *, sampling: bool = False) -> None:
        self.name = name
        self._cupti = cupti
        self._type = _PM_SAMPLING if sampling else _RANGE_PROFILER
        self._host = self._new_host()

    @cached_property
    def usual_endings(self) -> dict[str, str]:
        """For each counter: what completes its name where the user gave no ending."""
        endings: dict[str, str] = {}
        for kind, ending in enumerate(_USUAL_ENDINGS):
            *_, names, count = self._cupti.call(
                "cuptiProfilerHostGetBaseMetrics", self._host, kind, 0, 0
            )
            endings |= dict.fromkeys(_texts(names, count), ending)
        return endings

    def endings(self, counter: str) -> list[str]:
        kind = _USUAL_ENDINGS.index(self.usual_endings[counter])
        *_, count, names = self._cupti.call(
            "cuptiProfilerHostGetSubMetrics", self._host, kind, counter, 0, 0
        )
        return _texts(names, count)

    def properties(self, counter: str) -> Properties | None:
        """None if this chip has no such counter."""
        try:
            _, _, description, _, unit, _ = self._cupti.call(
                "cuptiProfilerHostGetMetricProperties",
                self._host,
                counter,
                0,
                0,
                0,
                0,
                last_bytes=4,
            )
        except CuptiFailure:
            return None
        return Properties(_text(description), _text(unit))

    def passes(self, counters: Sequence[str]) -> int:
        host, call = self._new_host(), self._cupti.call
        names = (ctypes.c_char_p * len(counters))(*(each.encode() for each in counters))
        call("cuptiProfilerHostConfigAddMetrics", host, names, len(counters))
        size = call("cuptiProfilerHostGetConfigImageSize", host, 0)[1]
        image = ctypes.create_string_buffer(size)
        call("cuptiProfilerHostGetConfigImage", host, size, image)
        return call("cuptiProfilerHostGetNumOfPasses", size, image, 0)[2]

    def _new_host(self) -> int:
        return self._cupti.call("cuptiProfilerHostInitialize", self._type, self.name, 0, 0)[3]


def _text(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace") if address else ""


def _texts(address: int, count: int) -> list[str]:
    return (
        [_text(each) for each in (ctypes.c_uint64 * count).from_address(address)] if count else []
    )
