"""Lists every copy of CUPTI on this machine, without loading any."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gputime.errors import GputimeError
from gputime.system.places import IN_TOOLKIT, Machine, Place, places, under

Version = tuple[int, ...]

_SONAME = re.compile(r"libcupti\.so\.(\d\d?)(?:\.(\d+))?(?:\.\d+)?")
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
    folders = [path, *under([path], *IN_TOOLKIT, "nvidia/*/lib")]
    found = [path] if path.is_file() else [each for at in folders for each in _libraries_in(at)]
    if not found:
        raise GputimeError(
            f"There is no CUPTI at {path}.", "Name libcupti.so itself, or the folder that holds it."
        )
    library = found[0].absolute()
    return Candidate(library, Place(library.parent, "--cupti"), version_of(library))


def version_of(path: Path) -> Version:
    """The CUDA release that a copy belongs to: (12, 4, 127) where known, else (12,)."""
    names = (path.name, *(each.name for each in under([path.parent], "libcupti.so.*")))
    soname = next(
        (_numbers(found.groups()) for found in map(_SONAME.fullmatch, names) if found), ()
    )
    folders = path.resolve().parents
    packages = under(folders[:4], "nvidia_cuda_cupti*.dist-info", "conda-meta/cuda-cupti-[0-9]*")
    hints = (_VERSION.search(each.name) for each in (*packages, *folders))
    versions = (_numbers(hint.groups()) for hint in hints if hint)
    return next((each for each in versions if soname and each[: len(soname)] == soname), soname)


def _libraries_in(folder: Path) -> list[Path]:
    """One name for each library, its soname if it has that. Wheels hold copies in place of links."""
    paths = [path for path in under([folder], "libcupti.so*") if os.path.isfile(path)]  # noqa: PTH113
    return [path for path in paths if _SONAME.fullmatch(path.name)] or paths[:1]


def _numbers(groups: Iterable[str | None]) -> Version:
    return tuple(int(group) for group in groups if group)
