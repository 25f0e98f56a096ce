"""Builds the CUDA programs that the tests run."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.building import BUILD, ROOT, build
from tests.gpu.turns import Gpu

PROGRAMS = Path(__file__).parent / "programs"
EXAMPLES = ROOT / "examples"


def compiled(source):
    """Builds a program from a name in programs/, or from a path.

    A first line such as `// nvcc -rdc=true` adds flags.
    """
    path = PROGRAMS / source
    flags = ("-arch=native", "-std=c++17", "-g", "-O2", "-ldl")
    if (first_line := path.read_text().partition("\n")[0]).startswith("// nvcc "):
        flags += tuple(first_line.split()[2:])
    return build(path.stem, [path], *flags, compiler="nvcc", folder=BUILD / "gpu")


def real_program(text):
    """Returns the command for a file in programs/real and its arguments."""
    file, *arguments = text.split()
    path = PROGRAMS / "real" / file
    return [*([sys.executable, path] if path.suffix == ".py" else [compiled(path)]), *arguments]


def compile_all():
    """A failure is left for the tests that need the program, which build it again."""
    # This fills every core, so no test may measure time meanwhile.
    with Gpu(shares=True).turn(), ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as pool:
        for source in (*PROGRAMS.rglob("*.cu"), *EXAMPLES.glob("*.cu")):
            pool.submit(compiled, source)
