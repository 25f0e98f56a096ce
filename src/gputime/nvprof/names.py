"""Kernels, devices and events under the names that nvprof gave them."""

import re
from functools import lru_cache

from gputime.profile.profile import Profile
from gputime.units import file_name

_LITERAL_TYPES = {
    "": "int", "u": "unsigned int", "l": "long", "ul": "unsigned long", "ll": "__int64", "ull": "__int64",
}  # fmt: skip
_BEFORE, _AFTER = r"(?:(?<=<)|(?<=, ))", r"(?=[,>])"
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"> (?=>)", ">"),
        (
            _BEFORE + r"(-?\d+)(u?l{0,2})" + _AFTER,
            lambda found: f"{_LITERAL_TYPES[found[2]]}={found[1]}",
        ),
        (_BEFORE + r"true" + _AFTER, "bool=1"),
        (_BEFORE + r"false" + _AFTER, "bool=0"),
        (_BEFORE + r"\(([\w: ]+)\)(-?\d+)" + _AFTER, r"\1=\2"),
        (r"(unsigned )?long long", "__int64"),
        (r" (const|volatile)\b ?", r" \1 "),
        (r"\(\)$", "(void)"),
    )
]


@lru_cache(maxsize=1 << 14)
def kernel_name(name: str, symbol: str | None, demangles: bool) -> str:
    if not demangles:
        return symbol or name
    for pattern, replacement in _RESPELLINGS:
        name = pattern.sub(replacement, name)
    return name


def work_name(kind: str, name: str, symbol: str | None, demangles: bool) -> str:
    return kernel_name(name, symbol, demangles) if kind == "kernel" else f"[CUDA {name}]"


def device_names(process: Profile) -> dict[int, str]:
    rows = process.rows(
        """
        SELECT device, coalesce(label, name, 'GPU')
        FROM (SELECT device, label, name FROM devices)
        FULL JOIN (SELECT DISTINCT coalesce(device, 0) AS device FROM gpu_work) USING (device)
        WHERE device NOT NULL ORDER BY device
        """
    )
    return {device: f"{name} ({device})" for device, name in rows}


def openacc_name(
    event: str, construct: str | None, file: str | None, line: int | None, subject: str | None
) -> str:
    place = f"@{file_name(file)}{f':{line}' if line else ''}" if file else ""
    return f"acc_{event}{f'[{construct}]' if construct else ''}{place}{f' ({subject})' if subject else ''}"
