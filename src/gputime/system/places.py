"""The folders in which NVIDIA's libraries get installed."""

import glob
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputime.system.platform_names import IS_WINDOWS, LIBRARY_PATH

if IS_WINDOWS:
    IN_TOOLKIT: tuple[str, ...] = (
        "bin", "bin/x64", "extras/CUPTI/lib64", "extras/CUPTI/lib/x64", "lib/x64", "Library/bin",
        "Library/bin/x64",
    )  # fmt: skip
    IN_SITE_PACKAGES: tuple[str, ...] = ("nvidia/*/bin", "nvidia/*/bin/x86_64", "torch/lib")
    _SITE_PACKAGES: tuple[str, ...] = ("Lib/site-packages",)
else:
    IN_TOOLKIT = ("lib64", "lib", "targets/*/lib", "extras/CUPTI/lib64")
    IN_SITE_PACKAGES = ("nvidia/*/lib",)
    _SITE_PACKAGES = ("lib*/python3*/site-packages", "local/lib/python3*/dist-packages")
_IN_NSIGHT = ("target-linux-*", "host/target-linux-*", "target-windows-x64")
_SYSTEM = ("usr/lib/*-linux-gnu", "usr/lib64", "usr/lib", "usr/local/lib", "usr/lib/wsl/lib")


@dataclass(frozen=True)
class Machine:
    environment: Mapping[str, str]
    root: Path = Path("/")
    own_site_packages: Sequence[str] = field(default_factory=lambda: sys.path)

    def folders(self, variable: str) -> list[Path]:
        return [
            Path(entry) for entry in self.environment.get(variable, "").split(os.pathsep) if entry
        ]

    def folders_of(self, *programs: str) -> list[Path]:
        found = (shutil.which(name, path=self.environment.get("PATH", "")) for name in programs)
        return [Path(path).resolve().parent for path in found if path]


@dataclass(frozen=True)
class Place:
    folder: Path
    origin: str
    is_programs: bool = False  # the program may load a library from here itself
    is_private: bool = False  # another product's own copy


def places(machine: Machine, program: Path | None) -> Iterator[Place]:
    root = [machine.root]
    prefixes = [*machine.folders("VIRTUAL_ENV"), *machine.folders("CONDA_PREFIX")]
    sites = machine.folders("PYTHONPATH")
    if python := program and interpreter_of(program, machine):
        prefixes[:0] = python.parents[:2] if IS_WINDOWS else python.parents[1:2]
        sites += under(under(machine.folders("HOME"), ".local"), *_SITE_PACKAGES)
    sites += under(prefixes, *_SITE_PACKAGES)
    own_sites = list(map(Path, filter(None, machine.own_site_packages)))
    own_prefixes = [prefix for site in own_sites for prefix in site.parents[1:3]]

    toolkits = [*machine.folders("CUDA_HOME"), *machine.folders("CUDA_PATH")]
    toolkits += [folder.parent for folder in machine.folders_of("nvcc")]
    toolkits += under(root, "usr/local/cuda*", "opt/cuda*", "usr/lib/cuda")
    toolkits += under(machine.folders("PROGRAMFILES"), "NVIDIA GPU Computing Toolkit/CUDA/v*")
    sdks = [
        *machine.folders("NVHPC_ROOT"),
        *(each.parent.parent for each in machine.folders_of("nvc")),
    ]
    sdks += under(root, "opt/nvidia/hpc_sdk/Linux_*/*")
    nsights = under([*root, *toolkits], "opt/nvidia/nsight-*/*", "nsight-*")
    nsights += under(machine.folders("PROGRAMFILES"), "NVIDIA Corporation/Nsight *")
    nsights += [up for each in machine.folders_of("nsys", "ncu") for up in (each, each.parent)]

    def conda(candidates: Iterable[Path]) -> list[Path]:
        return under((each.parent for each in under(candidates, "conda-meta")), *IN_TOOLKIT)

    for folder in under(sites, *IN_SITE_PACKAGES):
        yield Place(folder, "the program's Python environment", is_programs=True)
    for folder in conda(prefixes):
        yield Place(folder, "the program's conda environment", is_programs=True)
    for origin, folders in {
        "gputime's Python environment": under(own_sites, *IN_SITE_PACKAGES),
        "gputime's conda environment": conda(own_prefixes),
        "a CUDA toolkit": under(toolkits, *IN_TOOLKIT),
        "the HPC SDK": under(under(sdks, "cuda/[0-9]*"), *IN_TOOLKIT),
        LIBRARY_PATH: machine.folders(LIBRARY_PATH),
        "the system's libraries": [*under(root, *_SYSTEM), *loader_folders(machine)],
    }.items():
        yield from (Place(folder, origin) for folder in folders)
    for origin, folders in {
        "Triton's own copy": under([*sites, *own_sites], "triton/backends/nvidia/lib/cupti"),
        "Nsight's own copy": under(nsights, *_IN_NSIGHT),
    }.items():
        yield from (Place(folder, origin, is_private=True) for folder in folders)


def loader_folders(machine: Machine) -> list[Path]:
    """Those in the loader's cache."""
    cache = machine.root / "etc/ld.so.cache"
    if IS_WINDOWS:
        return []
    try:
        listing = subprocess.run(["/sbin/ldconfig", "-p", "-C", cache], capture_output=True).stdout
    except OSError:
        return []
    paths = (line.rpartition(b" => ")[2] for line in listing.splitlines() if b" => " in line)
    return [
        Path(os.fsdecode(each))
        for each in dict.fromkeys(path.rpartition(b"/")[0] for path in paths)
    ]


def interpreter_of(program: Path, machine: Machine) -> Path | None:
    """The Python that this is, or that its first line names."""
    if program.name.startswith("python"):
        return program
    try:
        with program.open("rb") as file:
            line = file.readline(512)
    except OSError:
        return None
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    python = next((word for word in words if Path(word).name.startswith("python")), None)
    found = python and shutil.which(python, path=machine.environment.get("PATH"))
    return Path(found) if found else None


def under(folders: Iterable[Path], *patterns: str) -> list[Path]:
    return [
        folder.absolute() / match
        for folder in folders
        for pattern in patterns
        for match in sorted(glob.glob(pattern, root_dir=folder))  # noqa: PTH207 - never raises
    ]
