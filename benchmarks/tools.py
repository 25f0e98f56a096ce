"""What the benchmarks share: finding the peers, building workloads, and printing figures."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median, quantiles

GPUTIME = [sys.executable, "-m", "gputime"]
WORKLOADS = Path(__file__).parent / "workloads"


def find_nsys() -> str | None:
    bundled = sorted(Path("/opt/nvidia").glob("nsight-*/*/host/target-linux-x64/nsys"))
    return shutil.which("nsys") or (str(bundled[-1]) if bundled else None)


def nsys_profile(nsys: str, output: Path) -> list[str]:
    return [nsys, "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "-o", str(output)]


def compile_cuda(name: str, folder: Path) -> Path:
    program = folder / name
    if not program.exists():
        source = WORKLOADS / f"{name}.cu"
        subprocess.run(["nvcc", "-O2", "-arch=native", "-o", program, source, "-ldl"], check=True)
    return program


def capture_of(profile: Path) -> dict:
    report = subprocess.check_output([*GPUTIME, "report", profile, "--format", "json"])
    return json.loads(report)["capture"]


def spread(values: list[float], form: str = ".2f") -> str:
    """The median, and the first and third quartiles."""
    low, _, high = quantiles(values, n=4, method="inclusive") if len(values) > 1 else values * 3
    return f"{median(values):{form}} ({low:{form}} to {high:{form}})"
