"""Quantities as people write them."""

import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from gputime.errors import GputimeError

NS_PER_UNIT = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9}
_DURATION_UNITS = NS_PER_UNIT | {
    "": 10**9,
    "m": 60 * 10**9,
    "min": 60 * 10**9,
    "h": 3600 * 10**9,
    "d": 86_400 * 10**9,
}
_SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_PREFIXES = ("", "k", "M", "G", "T", "P")
_SCALED_UNITS: Mapping[str | None, Sequence[str]] = {
    "byte": [f"{each}B" for each in _PREFIXES],
    "byte/second": [f"{each}B/s" for each in _PREFIXES],
    "flop/second": [f"{each}FLOP/s" for each in _PREFIXES],
    "hz": [f"{each}Hz" for each in _PREFIXES],
    "nsecond": ("ns", "µs", "ms", "s"),
}
_SUFFIXES = {"level": " of 10", "MHz": " MHz", "W": " W", "C": " C"}
_QUANTITY = re.compile(r"\s*(\d{1,19}(?:\.\d*)?|\.\d+)\s*([^\s\d]*)\s*")


class TypedTime(int):
    """A number of nanoseconds that remembers how the user wrote it."""

    text: str


def format_time(ns: float | None) -> str:
    return "-" if ns is None else _scaled(ns, ("ns", "µs", "ms", "s"))


def format_time_range(low_ns: float, high_ns: float) -> str:
    """Returns an estimate such as "30 to 45 ms", rounded outwards to two significant digits.

    From 100 to 200 it keeps three, since "110" for 101 would hide most of a gain.
    """
    unit = next((each for each in ("s", "ms", "µs") if high_ns >= NS_PER_UNIT[each]), "ns")

    def rounded(ns: float, way: str) -> str:
        digits = 3 if 100 <= ns / NS_PER_UNIT[unit] < 200 else 2
        value = Context(prec=digits, rounding=way).create_decimal(round(ns)) / NS_PER_UNIT[unit]
        return f"{value.normalize():f}"

    return f"{rounded(low_ns, ROUND_FLOOR)} to {rounded(high_ns, ROUND_CEILING)} {unit}"


def format_exact_time(ns: int) -> str:
    """Returns the time as the user typed it, or else with all the digits that it needs."""
    if isinstance(ns, TypedTime):
        return ns.text
    unit = next((each for each in ("s", "ms", "µs") if abs(ns) >= NS_PER_UNIT[each]), "ns")
    return f"{(Decimal(ns) / NS_PER_UNIT[unit]).normalize():f} {unit}"


def format_rough_time(ns: float) -> str:
    """Returns the time to one significant digit."""
    return re.sub(r"\.0+ ", " ", format_time(float(f"{ns:.1g}")))


def format_bytes(count: float | None) -> str:
    return "-" if count is None else _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def format_share(share: float | None) -> str:
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def format_measure(value: float | None, unit: str | None) -> str:
    """Formats the value of a hardware counter, which is in one of CUPTI's units."""
    if value is None:
        return "-"
    if unit in _SCALED_UNITS:
        return _scaled(value, _SCALED_UNITS[unit])
    if unit == "percent":
        return format_share(value / 100)
    number = f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"
    return number + _SUFFIXES.get(unit or "", "")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(words: Sequence[str], limit: int = 4) -> str:
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def parse_duration(text: str) -> int:
    """Returns nanoseconds. A bare number is seconds."""
    return _parse(text, _DURATION_UNITS, "a time", "10s, 250ms, 1.5min or 2h")


def parse_typed_time(text: str) -> TypedTime:
    time = TypedTime(parse_duration(text))
    time.text = text.strip() + (" s" if text.strip()[-1] in "0123456789." else "")
    return time


def parse_size(text: str) -> int:
    return _parse(text, _SIZE_UNITS, "a size", "500MB or 2GiB")


def parse_steps(text: str) -> tuple[int, int]:
    """Returns the first step and the last."""
    match = re.fullmatch(r"\s*([0-9]{1,15})\s*(?:-\s*([0-9]{1,15})\s*)?", text)
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise GputimeError(
            f"{text!r} is not a step or a span of steps.", "Write it like 12 or 10-20."
        )
    return int(match[1]), int(match[2] or match[1])


def _parse(text: str, units: Mapping[str, int], what: str, examples: str) -> int:
    match = _QUANTITY.fullmatch(text.lower())
    if match and match[2] in units:
        value = int(Decimal(match[1]) * units[match[2]])
        if value < 2**62:
            return value
    raise GputimeError(f"{text!r} is not {what}.", f"Write it like {examples}.")


def _scaled(value: float, units: Sequence[str]) -> str:
    """Returns three significant digits, in the largest unit that keeps the number at or above 1."""
    if abs(value) < 999.5:
        return f"{value:.0f} {units[0]}"
    for unit in units[1:]:  # noqa: B007
        value /= 1000
        if abs(value) < 999.5:
            break
    decimals = (abs(value) < 9.995) + (abs(value) < 99.95)
    return f"{value:,.{decimals}f} {unit}"


def shell_line(words: Sequence[str]) -> str:
    """Returns the command as it would be typed on this system."""
    if sys.platform == "win32":
        return subprocess.list2cmdline(words)
    # A byte of a file name that is not UTF-8 can be typed only as an escape, outside the quotes.
    return re.sub(
        "[\udc80-\udcff]", lambda byte: f"'$'\\x{ord(byte[0]) & 0xFF:x}''", shlex.join(words)
    )


def file_name(path: str) -> str:
    """Returns the last part of a path, which may come from Linux or from Windows."""
    return path.replace("\\", "/").rpartition("/")[2]
