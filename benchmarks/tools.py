"""What the benchmarks share: finding the peers, building workloads, and printing figures."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from statistics import median, quantiles

from gputime.system.choice import choose_cupti
from gputime.system.places import Machine

GPUTIME = [sys.executable, "-m", "gputime"]
WORKLOADS = Path(__file__).parent / "workloads"


def nsys_profile(nsys: str, output: Path) -> list[str]:
    return [nsys, "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "-o", str(output)]


def compile_cuda(name: str, folder: Path, *flags: str) -> Path:
    program = folder / name
    if not program.exists():
        (source,) = WORKLOADS.glob(f"{name}.c*")
        subprocess.run(
            ["nvcc", "-O2", "-arch=native", "-o", program, source, "-ldl", *flags], check=True
        )
    return program


def bare_cupti(folder: Path) -> list[str]:
    """A prefix that traces with the CUPTI that gputime would choose, and keeps nothing."""
    cupti = _chosen_cupti()
    flags = ("-shared", "-Xcompiler=-fPIC", "-cudart=none", f"-I{cupti.parents[1]}/include")
    library = compile_cuda("bare_cupti", folder, *flags)
    return ["env", f"BARE_CUPTI={cupti}", f"CUDA_INJECTION64_PATH={library}"]


@cache
def _chosen_cupti() -> Path:
    return choose_cupti(Machine(os.environ), None, None).path


def capture_of(profile: Path) -> dict:
    report = subprocess.check_output([*GPUTIME, "report", profile, "--format", "json"])
    return json.loads(report)["capture"]


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def spread(values: list[float], form: str = ".2f") -> str:
    """The median, and the first and third quartiles."""
    low, _, high = quantiles(values, n=4, method="inclusive") if len(values) > 1 else values * 3
    return f"{median(values):{form}} ({low:{form}} to {high:{form}})"
