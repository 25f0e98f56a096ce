"""Numbers as nvprof writes them. The order of the arithmetic decides which way a half rounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    units: Sequence[str]
    step: int
    whole_below: int = 1000  # so many of its smallest unit are written with no decimals

    def unit_for(self, value: float) -> str:
        power = 0
        while power + 1 < len(self.units) and value >= 1000 * self.step**power:
            power += 1
        return self.units[power]

    def in_unit(self, value: float, unit: str) -> float:
        return float(value * (1 / self.step ** self.units.index(unit)))

    def _is_whole(self, value: float, unit: str) -> bool:
        return unit == self.units[0] and value < self.whole_below

    def bare(self, value: float, unit: str, width: int) -> str:
        if self._is_whole(value, unit):
            return str(int(value))
        return fitted(
            self.in_unit(value, unit), width, scientific_from=1000 if self.whole_below else 10_000
        )

    def with_unit(self, value: float, width: int) -> str:
        unit = self.unit_for(value)
        return self.bare(value, unit, width - len(unit)) + unit

    def in_csv(self, value: float, unit: str) -> str:
        return str(int(value)) if self._is_whole(value, unit) else f"{self.in_unit(value, unit):f}"


TIME = Scale(("ns", "us", "ms", "s"), 1000)
SIZE = Scale(("B", "KB", "MB", "GB"), 1024)
RATE = Scale(("B/s", "KB/s", "MB/s", "GB/s"), 1024, whole_below=0)


def fitted(
    value: float, width: int, scientific_from: float = 1000, scientific_below: float = 0.01
) -> str:
    if value and not scientific_below <= value < scientific_from:
        return _scientific(value, width)
    digits = len(str(int(value)))
    return _fixed(value, max(0, min(6, width - digits - 1)))[:width]


def whole(value: float, width: int) -> str:
    text = str(int(value))
    return text if len(text) <= min(width, 10) else _scientific(value, width)


def _scientific(value: float, width: int) -> str:
    decimals, exponent = max(0, width - 6), 0
    while abs(value) >= 10:
        value, exponent = value / 10, exponent + 1
    while abs(value) < 1:
        value, exponent = value * 10, exponent - 1
    return f"{float(f'{_fixed(value, decimals)}e{exponent}'):.{decimals}e}"


def _fixed(value: float, decimals: int) -> str:
    """Halves go up, where printf takes them to the even digit."""
    return f"{math.floor(value * 10**decimals + 0.5) / 10**decimals:.{decimals}f}"
