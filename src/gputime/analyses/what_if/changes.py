import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from gputime.errors import GputimeError

BY_ROOFLINE = ("compute", "bandwidth")
HOW_TO_WRITE = (
    "Write it like kernels=6x, copies=2x, communication=2x, launches=2x, "
    "cores=6x, compute=6x, bandwidth=2x or kernel:NAME=3x."
)

_TARGETS = {
    "kernels": "kernels",
    "copies": "copies",
    "communication": "communication",
    "launches": "launches",
    "launch": "launches",
    "cores": "cores",
    "compute": "compute",
    "bandwidth": "bandwidth",
}
_CHANGE = re.compile(r"(.+)=\s*(\d{1,6}(?:\.\d*)?|\.\d+)\s*[x×]?", re.IGNORECASE)


@dataclass(frozen=True)
class Change:
    target: str  # kernels, kernel, copies, communication, launches, cores, compute or bandwidth
    factor: float
    kernel: str | None = None


def parse_change(text: str) -> Change:
    match = _CHANGE.fullmatch(text.strip())
    if not match or float(match[2]) < 0.001:
        raise GputimeError(f"{text!r} is not a change.", HOW_TO_WRITE)
    what, factor = match[1].strip(), float(match[2])
    if what in _TARGETS:
        return Change(_TARGETS[what], factor)
    return Change("kernel", factor, what.removeprefix("kernel:"))


def factor_of(changes: Sequence[Change], target: str) -> float:
    return prod((each.factor for each in changes if each.target == target), start=1.0)
