"""What hardware counters cost. Only one process can hold them, so the runs take turns."""

import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import gputime
from benchmarks.tools import GPUTIME, capture_of, compile_cuda, nsys_profile, spread
from gputime.importers.nsys.report import find_nsys

_PROGRAMS = Path(__file__).parents[1] / "tests/gpu/programs"
ONE_PASS = "dram__bytes_read.sum,dram__bytes_write.sum,gpu__time_duration.sum"


def one_pass(folder: Path, rounds: int) -> None:
    tools = {"bare": [], "gputime --metrics": _gputime(folder, "--metrics", ONE_PASS)}
    if ncu := shutil.which("ncu"):
        tools["ncu"] = [
            ncu,
            "--clock-control",
            "none",
            "--cache-control",
            "none",
            "--metrics",
            ONE_PASS,
        ]
    _compare(folder, tools, rounds)


def sampling(folder: Path, rounds: int) -> None:
    tools = {"gputime": _gputime(folder), "gputime --sample-gpu": _gputime(folder, "--sample-gpu")}
    if nsys := find_nsys():
        tools["nsys"] = [*nsys_profile(nsys, folder / "saxpy-nsys"), "--force-overwrite=true"]
    _compare(folder, tools | {"bare": []}, rounds)


def kernel_lines(folder: Path, rounds: int) -> None:
    tools = {
        "gputime": _gputime(folder),
        "gputime --kernel-lines": _gputime(folder, "--kernel-lines"),
    }
    if ncu := shutil.which("ncu"):
        # All the launches would take it minutes.
        tools["ncu, on only 150"] = [
            ncu,
            "--clock-control=none",
            "--section=SourceCounters",
            "-c150",
        ]
    _compare(folder, tools | {"bare": []}, rounds, launches=500)
    _slowing_by_pc_sampling(folder)


def _slowing_by_pc_sampling(folder: Path) -> None:
    """Compares with plain tracing: a GPU-bound training step, and each of the tests' flawed kernels."""
    source, flawed = _PROGRAMS / "kernel_flaws.cu", folder / "kernel_flaws"
    subprocess.run(["nvcc", "-O2", "-arch=native", "-lineinfo", "-o", flawed, source], check=True)
    kernels = re.findall(r"KERNEL\((\w+)_mended\)", source.read_text())
    times: dict[str, list[int]] = defaultdict(list)
    for options in ([], ["--kernel-lines"]):
        for program in ([sys.executable, _PROGRAMS / "real/gated.py", "none"], [flawed, *kernels]):
            subprocess.run([*_gputime(folder, *options), *program], capture_output=True, check=True)
            with gputime.open(folder / "counters.gputime") as profile:
                if program[0] == flawed:
                    for kernel in profile.report.gpu:
                        times[kernel.name].append(kernel.median_ns)
                else:
                    times["training step"].append(profile.report.step.median_ns)
    print(f"\n{'':<26}{'traced, µs':<14}added by --kernel-lines")
    for name, (traced, sampled) in times.items():
        print(f"  {name:<24}{traced / 1e3:<14.1f}{sampled / traced - 1:+.2%}", flush=True)


def _gputime(folder: Path, *options: str) -> list:
    return [*GPUTIME, "--force", "-o", folder / "counters.gputime", *options]


def _compare(folder: Path, tools: dict[str, list], rounds: int, launches: int = 2000) -> None:
    program = [compile_cuda("saxpy", folder, "-lineinfo"), str(launches)]
    whole: dict[str, list[float]] = {name: [] for name in tools}
    each: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(rounds):
        for name, prefix in tools.items():
            began = time.monotonic()
            result = subprocess.run([*prefix, *program], capture_output=True, text=True, check=True)
            whole[name].append(time.monotonic() - began)
            each[name].append(float(result.stdout.partition("ns a launch:")[2].split()[0]) / 1e3)
        if not capture_of(folder / "counters.gputime")["complete"]:
            raise SystemExit("the capture is incomplete")
    print(f"\n{f'{launches:,} launches':<26}{'whole process, s':<26}µs a launch, once set up")
    for name in tools:
        print(f"  {name:<24}{spread(whole[name]):<26}{spread(each[name])}", flush=True)
