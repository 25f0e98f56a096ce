"""Addresses to source lines, by binutils' addr2line: it comes with every compiler, and reads
DWARF a hundred times faster than a Python library."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

_TOOLS = ("addr2line", "llvm-addr2line", "eu-addr2line")
_TIME_LIMIT_S = 120
_PLACE = re.compile(r"(.*?):(\d+|\?)(?::\d+)?(?: \(discriminator \d+\))?")


class Source(NamedTuple):
    function: str | None
    file: str | None
    line: int | None


def resolve(module: str, addresses: Sequence[int]) -> dict[int, list[Source]]:
    """Returns each address's function and line, then those of the callers that inlined it."""
    tool = next(filter(None, map(shutil.which, _TOOLS)), None)
    if not tool:
        return {}
    try:
        lines = subprocess.run(
            [tool, "-a", "-f", "-i", "-C", "-e", module],
            input="".join(f"{address:#x}\n" for address in addresses),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIME_LIMIT_S,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    _, *answers = re.split(r"^(0x[0-9a-f]+)\n", lines, flags=re.MULTILINE)
    return {
        int(address, 16): _sources(answer.splitlines())
        for address, answer in zip(answers[::2], answers[1::2], strict=True)
    }


def _sources(lines: list[str]) -> list[Source]:
    sources = []
    for function, place in zip(lines[::2], lines[1::2], strict=False):
        found = _PLACE.fullmatch(place)
        line = int(found[2]) if found and found[2] != "?" else 0
        file = found[1] if found and line else None
        sources.append(Source(None if function == "??" else function, file, line or None))
    return sources
