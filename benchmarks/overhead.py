"""The time that each profiler adds to a program.

Every profiler gets several long-lived copies of the workload, since two runs of one program differ
by more than some profilers add. The copies take turns, in shuffled order, one round at a time.
"""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from benchmarks.tools import (
    GPUTIME,
    WORKLOADS,
    bare_cupti,
    bytes_in,
    capture_of,
    compile_cuda,
    nsys_profile,
    spread,
)
from gputime.importers.nsys.report import find_nsys

UNITS = {
    "empty": ("µs a launch", 1e3),
    "nvtx": ("ns a push and pop", 1),
    "gpu-bound": ("µs a kernel", 1e3),
    "replay": ("µs a graph of 1,000 kernels", 1e3),
    "training": ("ms a step", 1e6),
}
_PERIODIC = "--every 20s"
_SETTLE_S = 0.12  # lets the last copy's background work end before the next is timed


@dataclass(frozen=True)
class Tool:
    prefix: Callable[[Path], list[str]] = lambda output: []
    in_process: str = "none"


def gputime_with(*options: str) -> Tool:
    return Tool(lambda output: [*GPUTIME, "-o", f"{output}.gputime", *options])


def tools_for(workload: str) -> dict[str, Tool]:
    tools = {"bare": Tool(), "gputime": gputime_with()}
    if workload == "empty":
        tools["gputime --calls none"] = gputime_with("--calls", "none")
    if workload in ("empty", "replay", "training"):
        tools["bare CUPTI"] = Tool(lambda output: bare_cupti(output.parent))
    if nsys := find_nsys():
        tools["nsys"] = Tool(lambda output: nsys_profile(nsys, output))
    if workload == "training":
        tools["gputime --memory"] = gputime_with("--memory")
        tools |= {name: Tool(in_process=name) for name in ("torch.profiler", "proton")}
    return tools


class Copy:
    """One running workload, which does a round whenever it is asked."""

    def __init__(self, workload: str, tool: Tool, output: Path) -> None:
        self.output = output
        self.pipes = [f"{output}.requests", f"{output}.answers"]
        for pipe in self.pipes:
            os.mkfifo(pipe)
        if workload == "training":
            program = [sys.executable, WORKLOADS / "training.py", tool.in_process]
        else:
            program = [compile_cuda("loops", output.parent), workload]
        with Path(f"{output}.log").open("w") as log:
            command = [*tool.prefix(output), *program, *self.pipes]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def connect(self) -> None:
        while True:
            try:
                self.requests = os.open(self.pipes[0], os.O_WRONLY | os.O_NONBLOCK)
                break
            except OSError:
                if self.process.poll() is not None:
                    raise SystemExit(Path(f"{self.output}.log").read_text()) from None
                time.sleep(0.05)
        self.answers = Path(self.pipes[1]).open()  # noqa: SIM115

    def begin_round(self) -> None:
        os.write(self.requests, b"\n")

    def end_round(self) -> float:
        return float(self.answers.readline().split()[0])


def always_on(folder: Path, rounds: int) -> None:
    """Rounds fall into windows by chance, so this takes many, and gives their mean too."""
    tools = {name: tool for name, tool in tools_for("training").items() if name in ("bare", "nsys")}
    tools[_PERIODIC] = gputime_with(*_PERIODIC.split(), "--duration", "1s")
    (folder := folder / "always-on").mkdir()
    times = measure("training", tools, folder, 5 * rounds, copies=6, combine=mean)
    print(
        "  means: " + ", ".join(f"{name} {mean(own) / 1e6:.2f} ms" for name, own in times.items())
    )
    tools = {
        "bare": Tool(),
        "--paused": gputime_with("--paused"),
        "after a window": gputime_with("--duration", "3s"),
    }
    measure("empty", tools, folder, max(3, rounds), copies=3, wait_s=3)


def measure(
    workload: str,
    tools: dict[str, Tool],
    folder: Path,
    rounds: int,
    copies: int,
    wait_s: float = 0,
    combine: Callable[[list[float]], float] = median,
) -> dict[str, list[float]]:
    running = [
        (name, Copy(workload, tool, folder / f"{workload}-{place}-{copy}"))
        for place, (name, tool) in enumerate(tools.items())
        for copy in range(copies)
    ]
    for _, copy in running:
        copy.connect()
        copy.begin_round()  # to warm up
    for _, copy in running:
        copy.end_round()
    time.sleep(wait_s)

    times: dict[str, list[float]] = {name: [] for name in tools}
    shuffler = random.Random(0)
    for _ in range(rounds):
        this_round: dict[str, list[float]] = {name: [] for name in tools}
        for name, copy in shuffler.sample(running, len(running)):
            time.sleep(_SETTLE_S)
            copy.begin_round()
            this_round[name].append(copy.end_round())
        for name, results in this_round.items():
            times[name].append(combine(results))

    for _, copy in running:
        os.close(copy.requests)
    for _, copy in running:
        copy.process.wait()
    _print(workload, times)
    profiles = list(folder.glob(f"{workload}-*.gputime"))
    captures = list(map(capture_of, profiles))
    if workload == "training":
        launches = sum(each["launches"] or 0 for each in captures)
        print(f"  {sum(map(bytes_in, profiles)) / launches:.1f} bytes of disk for each launch")
    problems = [problem["message"] for each in captures for problem in each["problems"]]
    print("  " + ("; ".join(problems) or f"all {len(profiles)} captures are complete"), flush=True)
    return times


def _print(workload: str, times: dict[str, list[float]]) -> None:
    unit, scale = UNITS[workload]
    print(f"\n{workload:<26}{unit:<32}{'added, %':<36}added, relative to nsys")
    for name, own in times.items():
        added = [mine - bare for mine, bare in zip(own, times["bare"], strict=True)]
        percent = [100 * extra / bare for extra, bare in zip(added, times["bare"], strict=True)]
        line = f"  {name:<24}{spread([each / scale for each in own]):<32}"
        if name != "bare":
            line += f"{spread(percent):<36}"
        if "nsys" in times and name not in ("bare", "nsys"):
            pairs = zip(added, times["nsys"], times["bare"], strict=True)
            line += spread([extra / (nsys - bare or 1e-9) for extra, nsys, bare in pairs])
        print(line)
