"""Lists every copy of CUPTI on this machine, without loading any."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gputime.errors import GputimeError
from gputime.system.places import IN_SITE_PACKAGES, IN_TOOLKIT, Machine, Place, places, under
from gputime.system.platform_names import CUPTI_PATTERN, IS_WINDOWS

Version = tuple[int, ...]

_SONAME = re.compile(r"libcupti\.so\.(\d\d?)(?:\.(\d+))?(?:\.\d+)?")
_FIRST_DLL_OF = {13: (2025, 3), 12: (2022, 4), 11: (2020, 1)}
# A toolkit names the file by year. These are the releases that cuptiGetVersion cannot tell apart.
_RELEASE_OF_DATED = {
    "2022.3.": (11, 8), "2022.4.": (12, 0), "2023.1.": (12, 1), "2024.1.0": (12, 4, 99),
    "2024.1.1": (12, 4, 127),
}  # fmt: skip
_VERSION = re.compile(r"(?<![\d.])(\d\d?)\.(\d+)(?:\.(\d+))?")


@dataclass(frozen=True)
class Candidate:
    path: Path
    place: Place
    version: Version  # as far as the files around it tell; may be empty


def find_candidates(machine: Machine, program: Path | None) -> list[Candidate]:
    found: dict[Path, Candidate] = {}
    for place in places(machine, program):
        for path in _libraries_in(place.folder):
            if (real := path.resolve()) not in found:
                found[real] = Candidate(path, place, version_of(path))
    return list(found.values())


def named_candidate(path: Path) -> Candidate:
    """The library at this path, or in this folder, toolkit or unpacked wheel."""
    folders = [path, *under([path], *IN_TOOLKIT, *IN_SITE_PACKAGES)]
    found = [path] if path.is_file() else [each for at in folders for each in _libraries_in(at)]
    if not found:
        raise GputimeError(
            f"There is no CUPTI at {path}.",
            f"Name {CUPTI_PATTERN} itself, or the folder that holds it.",
        )
    library = found[0].absolute()
    return Candidate(library, Place(library.parent, "--cupti"), version_of(library))


def version_of(path: Path) -> Version:
    """The CUDA release that a copy belongs to: (12, 4, 127) where known, else (12,)."""
    named = _release_in_dll_name(path) if IS_WINDOWS else _release_in_soname(path)
    folders = path.resolve().parents
    packages = under(folders[:5], "nvidia_cuda_cupti*.dist-info", "conda-meta/cuda-cupti-[0-9]*")
    hints = (_VERSION.search(each.name) for each in (*packages, *folders))
    versions = (_numbers(hint.groups()) for hint in hints if hint)
    found = next((each for each in versions if named and each[: len(named)] == named), named)
    dated = (each for date, each in _RELEASE_OF_DATED.items() if date in path.resolve().name)
    return max(found, next(dated, ()), key=len)


def _release_in_soname(path: Path) -> Version:
    names = (path.name, *(each.name for each in under([path.parent], "libcupti.so.*")))
    return next((_numbers(found.groups()) for found in map(_SONAME.fullmatch, names) if found), ())


def _release_in_dll_name(path: Path) -> Version:
    """cupti64_13.dll, or in older releases by a year and a release in it: cupti64_2025.3.1.dll."""
    found = re.match(r"cupti64_(?:(\d\d)\.dll|(\d{4})\.(\d+))", path.name, re.IGNORECASE)
    dated = _numbers(found.groups()) if found else ()
    if len(dated) == 1:
        return dated
    return next(((major,) for major, first in _FIRST_DLL_OF.items() if dated >= first), ())


def _libraries_in(folder: Path) -> list[Path]:
    """One name for each library, its soname if it has that. Wheels hold copies in place of links."""
    paths = [path for path in under([folder], CUPTI_PATTERN) if os.path.isfile(path)]  # noqa: PTH113
    if IS_WINDOWS:
        return paths
    return [path for path in paths if _SONAME.fullmatch(path.name)] or paths[:1]


def _numbers(groups: Iterable[str | None]) -> Version:
    return tuple(int(group) for group in groups if group)
