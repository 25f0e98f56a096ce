"""Lists every copy of CUPTI on this machine, without loading any."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from gputime.errors import GputimeError

Version = tuple[int, ...]

_IN_SITE_PACKAGES = ("nvidia/cu[0-9]*/lib", "nvidia/cuda_cupti/lib")
_IN_TOOLKIT = ("lib64", "lib", "targets/*/lib", "extras/CUPTI/lib64")
_SITE_PACKAGES = "lib*/python3*/site-packages"


@dataclass(frozen=True)
class Candidate:
    path: Path
    origin: str
    version: Version  # as far as the files around it tell; may be empty
    from_program: bool = False


def find_candidates(program: Path | None, environment: Mapping[str, str]) -> list[Candidate]:
    found: dict[Path, Candidate] = {}
    for from_program, places in (
        (True, _programs_places(program, environment)),
        (False, _other_places(environment)),
    ):
        for origin, folder in places:
            for path in _libraries_in(folder):
                real = path.resolve()
                if real not in found:
                    found[real] = Candidate(path, origin, version_of(path), from_program)
    return list(found.values())


def named_candidate(path: Path) -> Candidate:
    """The library at this path, or in this folder or toolkit."""
    folders = [path, *_under([path], *_IN_TOOLKIT)]
    found = [path] if path.is_file() else [each for at in folders for each in _libraries_in(at)]
    if not found:
        raise GputimeError(
            f"There is no CUPTI at {path}.", "Name libcupti.so itself, or the folder that holds it."
        )
    return Candidate(found[0].absolute(), "--cupti", version_of(found[0]))


def version_of(path: Path) -> Version:
    """The CUDA release that a copy belongs to: (12, 4, 127) where known, else (12,)."""
    sonames = (path.name, *(each.name for each in path.parent.glob("libcupti.so.*")))
    numbered = (
        re.fullmatch(r"libcupti\.so\.(\d\d?)(?:\.(\d+))?(?:\.\d+)?", name) for name in sonames
    )
    soname = next((_numbers(match.groups()) for match in numbered if match), ())
    folders = path.resolve().parents
    hints = [
        *(str(each.name) for each in _up(folders, 3).glob("nvidia_cuda_cupti*.dist-info")),
        *(str(each.name) for each in _up(folders, 3).glob("conda-meta/cuda-cupti-[0-9]*")),
        *(folder.name for folder in folders),
    ]
    versions = (re.search(r"(?<![\d.])(\d\d?)\.(\d+)(?:\.(\d+))?", hint) for hint in hints)
    fitting = (_numbers(match.groups()) for match in versions if match)
    return next((each for each in fitting if soname and each[: len(soname)] == soname), soname)


def _programs_places(
    program: Path | None, environment: Mapping[str, str]
) -> Iterator[tuple[str, Path]]:
    """The program may load one of these itself later, and then it must be the copy that we hold."""
    sites = _split(environment, "PYTHONPATH")
    prefixes = [*_split(environment, "VIRTUAL_ENV"), *_split(environment, "CONDA_PREFIX")]
    if python := program and _interpreter_of(program, environment):
        prefixes.insert(0, python.parent.parent)
        sites += _under(_split(environment, "HOME"), f".local/{_SITE_PACKAGES}")
    sites += _under(prefixes, _SITE_PACKAGES, "local/lib/python3*/dist-packages")
    for folder in _under(sites, *_IN_SITE_PACKAGES):
        yield "the program's Python environment", folder
    for folder in _under((p for p in prefixes if (p / "conda-meta").is_dir()), *_IN_TOOLKIT):
        yield "the program's conda environment", folder


def _other_places(environment: Mapping[str, str]) -> Iterator[tuple[str, Path]]:
    for folder in _under(map(Path, filter(None, sys.path)), *_IN_SITE_PACKAGES):
        yield "gputime's Python environment", folder
    toolkits = [*_split(environment, "CUDA_HOME"), *_split(environment, "CUDA_PATH")]
    toolkits += _under([Path("/")], "usr/local/cuda*", "opt/cuda*")
    for folder in _under(toolkits, *_IN_TOOLKIT):
        yield "a CUDA toolkit", folder
    for folder in _split(environment, "LD_LIBRARY_PATH"):
        yield "LD_LIBRARY_PATH", folder


def _interpreter_of(program: Path, environment: Mapping[str, str]) -> Path | None:
    if program.name.startswith("python"):
        return program
    try:
        with program.open("rb") as file:
            line = file.readline(512)
    except OSError:
        return None
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    python = next((word for word in words if Path(word).name.startswith("python")), None)
    found = python and shutil.which(python, path=environment.get("PATH"))
    return Path(found) if found else None


def _libraries_in(folder: Path) -> list[Path]:
    """Shortest names first, so that a copy is known by its soname."""
    paths = [path for path in _under([folder], "libcupti.so*") if os.path.isfile(path)]  # noqa: PTH113
    return sorted(paths, key=lambda path: (path.suffix == ".so", len(path.name)))


def _under(folders: Iterable[Path], *patterns: str) -> list[Path]:
    return [
        folder.absolute() / match
        for folder in folders
        for pattern in patterns
        for match in sorted(glob.glob(pattern, root_dir=folder))  # noqa: PTH207 - never raises
    ]


def _split(environment: Mapping[str, str], name: str) -> list[Path]:
    return [Path(entry) for entry in environment.get(name, "").split(os.pathsep) if entry]


def _up(folders: "Iterable[Path]", steps: int) -> Path:
    return list(folders)[: steps + 1][-1]


def _numbers(groups: Iterable[str | None]) -> Version:
    return tuple(int(group) for group in groups if group)
