"""Which CUDA libraries a program needs, and whether the loader would find them."""

import re
from collections.abc import Iterator
from pathlib import Path

from gputime.doctor.check import Check
from gputime.doctor.loader import libraries_of
from gputime.doctor.shells import how_to_search_first
from gputime.system.places import Machine, interpreter_of, places
from gputime.system.platform_names import DRIVER

_CUDA_LIBRARY = re.compile(
    r"(lib)?(cu(da|pti|blas|dnn|fft|rand|solver|sparse|tensor|file)|nv|nccl|npp|acc(cuda|dev))"
)


def program_checks(program: Path, machine: Machine) -> Iterator[Check]:
    if python := interpreter_of(program, machine):
        message = (
            f"{program.name} runs on {python}, whose packages load their CUDA libraries themselves."
        )
        yield Check("program", "info", message)
        return
    if (every := libraries_of(program, machine)) is None:
        yield Check(
            "program",
            "info",
            f"{program} is not a compiled program. Name the binary that it starts.",
        )
        return
    libraries = {
        name: path for name, path in every.items() if not path or _CUDA_LIBRARY.match(name)
    }
    for name, path in libraries.items():
        if path and path.resolve().parent.name != "stubs":
            yield Check("library", "ok", f"{program.name} needs {name}: {path}")
        else:
            yield _not_found(program, name, path, machine)
    if not libraries:
        message = f"{program.name} links no CUDA library. With nvcc's static runtime, it needs only the driver."
        yield Check("program", "ok", message)


def _not_found(program: Path, name: str, stub: Path | None, machine: Machine) -> Check:
    copies = (place.folder / name for place in places(machine, program))
    copy = next((each for each in copies if each.is_file() and each.parent.name != "stubs"), None)
    if stub:
        fix = f"Take {stub.parent} out of LD_LIBRARY_PATH, or out of the program's rpath."
    elif copy:
        fix = how_to_search_first(copy.parent)
    elif name in (DRIVER, "libcuda.so"):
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
