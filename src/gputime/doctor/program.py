"""Which CUDA libraries a program needs, and whether the loader would find them."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from gputime.doctor.check import Check
from gputime.doctor.elf import linkage
from gputime.system.places import Machine, interpreter_of, loader_folders, places, under

_CUDA_LIBRARY = re.compile(
    r"lib(cu(da|pti|blas|dnn|fft|rand|solver|sparse|tensor|file)|nv|nccl|npp|acc(cuda|dev))"
)
_DEFAULT_FOLDERS = ("lib64", "usr/lib64", "lib", "usr/lib")


def program_checks(program: Path, machine: Machine) -> Iterator[Check]:
    if python := interpreter_of(program, machine):
        message = (
            f"{program.name} runs on {python}, whose packages load their CUDA libraries themselves."
        )
        yield Check("program", "info", message)
        return
    if not linkage(program):
        yield Check(
            "program",
            "info",
            f"{program} is not a compiled program. Name the binary that it starts.",
        )
        return
    libraries = {
        name: path
        for name, path in _resolve(program, machine).items()
        if not path or _CUDA_LIBRARY.match(name)
    }
    for name, path in libraries.items():
        if path and path.resolve().parent.name != "stubs":
            yield Check("library", "ok", f"{program.name} needs {name}: {path}")
        else:
            yield _not_found(program, name, path, machine)
    if not libraries:
        message = f"{program.name} links no CUDA library. With nvcc's static runtime, it needs only the driver."
        yield Check("program", "ok", message)


def _resolve(program: Path, machine: Machine) -> dict[str, Path | None]:
    """Follows the loader's order, through the libraries' own needs too."""
    system = [*loader_folders(machine), *under([machine.root], *_DEFAULT_FOLDERS)]
    found: dict[str, Path | None] = {}
    waiting: list[tuple[Path, list[Path]]] = [(program, [])]
    for binary, inherited in waiting:
        if not (links := linkage(binary)):
            continue
        rpath = [] if links.runpath else [*links.rpath, *inherited]
        folders = [*rpath, *machine.folders("LD_LIBRARY_PATH"), *links.runpath, *system]
        for name in links.needed:
            if name not in found:
                found[name] = path = next(
                    (each / name for each in folders if (each / name).is_file()), None
                )
                waiting += [(path, rpath)] if path else []
    return found


def _not_found(program: Path, name: str, stub: Path | None, machine: Machine) -> Check:
    copies = (place.folder / name for place in places(machine, program))
    copy = next((each for each in copies if each.is_file() and each.parent.name != "stubs"), None)
    if stub:
        fix = f"Take {stub.parent} out of LD_LIBRARY_PATH, or out of the program's rpath."
    elif copy:
        fix = f"Run `export LD_LIBRARY_PATH={shlex.quote(str(copy.parent))}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}`."
    elif name.startswith("libcuda.so"):
        fix = "Install the NVIDIA driver."
    else:
        fix = f"Install the release that has {name}, or rebuild against the one that is here."
    found = (
        f"the stub {stub}"
        if stub
        else f"{copy}, where the loader does not look"
        if copy
        else "none on this machine"
    )
    return Check(
        "library_not_found",
        "failure",
        f"{program.name} needs {name}, and would not start.",
        found,
        name,
        fix,
    )
