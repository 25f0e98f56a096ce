"""How long reports take, as whole processes. These need no GPU."""

import gzip
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

from benchmarks.tools import GPUTIME, spread
from gputime.importers.nsys.report import find_nsys

_Size = TypeVar("_Size")

_HTA = (
    "import sys; from hta.trace_analysis import TraceAnalysis;"
    "trace = TraceAnalysis(trace_dir=sys.argv[1]); trace.get_gpu_kernel_breakdown(visualize=False);"
    "trace.get_temporal_breakdown(visualize=False); trace.get_idle_time_breakdown(visualize=False)"
)
_STORE_SUMMARIES = """
import sys, pathlib
from gputime.analyses.sweep.live import store_summaries
from gputime.sources.opening import open_profile
with open_profile(pathlib.Path(sys.argv[1])) as profile:
    store_summaries(profile)"""


def nsys_export(folder: Path, rounds: int, export: Path) -> None:
    copied, converted = shutil.copyfile(export, folder / "run.sqlite"), folder / "run.gputime"
    subprocess.run([*GPUTIME, "export", copied, "--to", "gputime", "-o", converted], check=True)
    commands = {
        "gputime, first report": _report(copied),
        "gputime, once converted": _report(converted),
    }
    if nsys := find_nsys():
        commands["nsys stats"] = [nsys, "stats", "-r", "cuda_gpu_kern_sum,cuda_api_sum", copied]
    _compare(export.name, commands, rounds)


def torch_trace(folder: Path, rounds: int, trace: Path) -> None:
    """HolisticTraceAnalysis is run by the Python that HTA_PYTHON names, or by this one."""
    (folder / "trace").mkdir()
    plain = folder / "trace" / "rank-0.json"
    plain.write_bytes(
        gzip.decompress(trace.read_bytes()) if trace.suffix == ".gz" else trace.read_bytes()
    )
    python = os.environ.get("HTA_PYTHON", sys.executable)
    commands = {"gputime": _report(plain)}
    if not subprocess.run([python, "-c", "import hta"], capture_output=True).returncode:
        commands["HolisticTraceAnalysis"] = [python, "-c", _HTA, plain.parent]
    _compare(f"{plain.stat().st_size / 1e6:.0f} MB trace", commands, rounds)


def huge_trace(folder: Path, rounds: int) -> None:
    from benchmarks.generated import write_torch_trace

    _generate(write_torch_trace, folder / "huge.json", 2 * 10**9)
    _compare("2 GB trace", {"gputime": _report(folder / "huge.json")}, rounds)


def scale(folder: Path, rounds: int, peer: Path | None) -> None:
    from benchmarks.generated import write_training_profile

    for launches in (10**6, 10**7):
        bare, summarised = (
            folder / f"{launches}-{each}.gputime" for each in ("bare", "summarised")
        )
        _generate(write_training_profile, bare, launches)
        shutil.copytree(bare, summarised)
        subprocess.run([sys.executable, "-c", _STORE_SUMMARIES, summarised], check=True)
        commands = {"with stored summaries": _report(summarised), "without": _report(bare)}
        _compare(f"{launches:,} launches", commands | _peer_report(peer, bare), rounds)


def replays(folder: Path, rounds: int) -> None:
    from benchmarks.generated import write_training_profile

    _generate(write_training_profile, path := folder / "replayed.gputime", 10**7)
    subprocess.run([sys.executable, "-c", _STORE_SUMMARIES, path], check=True)
    commands = {
        "--critical-path": [*_report(path), "--critical-path"],
        "--what-if": [*_report(path), "--what-if", "kernels=2x"],
        "--critical-path --step": [*_report(path), "--critical-path", "--step", "5000"],
    }
    _compare("10 million launches", commands, rounds)


def processes(folder: Path, rounds: int, peer: Path | None) -> None:
    """The peer keeps this shell's limit on open files, since it may need more than 256."""
    from benchmarks.generated import write_short_processes

    path = folder / "processes.gputime"
    _generate(write_short_processes, path, 500)
    limited = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *_report(path)]
    _compare("500 processes", {"under ulimit -n 256": limited} | _peer_report(peer, path), rounds)


def ranks(folder: Path, rounds: int) -> None:
    from benchmarks.generated import write_job

    commands = {}
    for count in (320, 32):
        _generate(partial(write_job, steps=10_000), folder / f"{count}.gputime", count)
        commands[f"{count} ranks"] = [*_report(folder / f"{count}.gputime"), "--ranks"]
    _compare("30,000 kernels a rank", commands, rounds)


def parallel_job(folder: Path, rounds: int) -> None:
    """Also prints what each report concludes. Rank 77 is the one that is slow, or that stops."""
    from benchmarks.parallel_job import Job, write_parallel_job

    commands = {}
    for name, job in {
        "1,024 ranks, one slow": Job(32, slow_ranks=(77,)),
        "1,024 ranks, one stopped": Job(32, stopped_rank=77),
        "1,024 ranks": Job(32),
        "128 ranks": Job(4),
    }.items():
        _generate(write_parallel_job, path := folder / f"{len(commands)}.gputime", job)
        commands[name] = [*_report(path), "--ranks"]
    _compare("Parallel groups", commands, rounds, shown_lines=6)


def _generate(write: Callable[[Path, _Size], None], path: Path, size: _Size) -> None:
    """Writes the input in another process, since a child's peak memory starts at its parent's."""
    with get_context("spawn").Pool(1) as pool:
        pool.apply(write, (path, size))


def _report(path: Path) -> list:
    return [*GPUTIME, "report", path]


def _peer_report(peer: Path | None, path: Path) -> dict[str, list]:
    return {"the peer": [peer, "report", path]} if peer else {}


def _compare(title: str, commands: dict[str, list], rounds: int, shown_lines: int = 0) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    peaks = dict.fromkeys(commands, 0)
    for _ in range(rounds):
        for name, command in commands.items():
            began = time.monotonic()
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            )
            with process.stdout:
                shown = process.stdout.readlines()[:shown_lines]
            print(*[f"{name}:\n", *shown] if shown else (), sep="", end="")
            _, status, usage = os.wait4(process.pid, 0)
            seconds[name].append(time.monotonic() - began)
            peaks[name] = max(peaks[name], usage.ru_maxrss >> 10)
            if status:
                raise SystemExit(f"{command} failed")
    *_, (last_name, last) = seconds.items()
    print(f"\n{title:<28}{'seconds':<26}{'peak MiB':<10}relative to {last_name}")
    for name, own in seconds.items():
        ratios = [mine / theirs for mine, theirs in zip(own, last, strict=True)]
        print(f"  {name:<26}{spread(own):<26}{peaks[name]:<10}{spread(ratios)}", flush=True)
