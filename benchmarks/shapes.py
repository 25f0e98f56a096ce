"""Times every output of profiles with unusual shapes, against the report on the same profile.

The shapes are those that punish work for each range, stack or allocation. No GPU is needed.
"""

import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.tools import GPUTIME
from gputime.profile.columns import Numbers, Texts
from gputime.profile.database import connect
from gputime.profile.metadata import FORMAT_VERSION, Manifest, ProcessState
from gputime.profile.writer import ProfileWriter

DEPTH, STACKS, ALLOCATIONS = 1000, 100_000, 1_000_000
_KERNELS = [f"void kernel_{number}<float>(float*)" for number in range(10)]
_PERIOD_NS = 10_000


class _Generator:
    """Writes the rows of one process. Thread 1 makes every call."""

    def __init__(self, writer: ProfileWriter) -> None:
        self._writer = writer
        self._process = writer.add_process(ProcessState(pid=1, ended=True))
        self._correlations = 0
        self.add("devices", device=np.array([0]), multiprocessors=132)

    def add(self, table: str, **columns: Numbers | Texts | int | str) -> None:
        """Adds rows. A single number or text stands for a column that has it in every row."""
        zeros = np.zeros(len(next(iter(columns.values()))), np.int64)
        for name, value in columns.items():
            if isinstance(value, int | str):
                columns[name] = zeros + value if isinstance(value, int) else Texts(zeros, [value])
        self._writer.add(self._process, table, columns)

    def add_calls(self, name: str, starts: Numbers, **columns: Numbers) -> Numbers:
        """Returns the calls' correlation ids."""
        ids = self._correlations + 1 + np.arange(len(starts))
        self._correlations += len(starts)
        ends = starts + 2000 + ids % 997
        self.add(
            "calls", start_ns=starts, end_ns=ends, name=name, correlation=ids, thread=1, **columns
        )
        return ids

    def add_launches(self, starts: Numbers, **columns: Numbers) -> None:
        ids = self.add_calls("cudaLaunchKernel", starts, **columns)
        self.add(
            "kernels",
            start_ns=starts + 4000,
            end_ns=starts + 5000 + ids * 7919 % 4001,
            name=Texts(ids % len(_KERNELS), _KERNELS),
            correlation=ids,
            device=0,
            stream=7,
            **{f"{part}_{axis}": 8 for part in ("grid", "block") for axis in "xyz"},
        )


def deep_ranges(generator: _Generator) -> None:
    """Twenty steps. Each has ranges nested 1,000 deep around 1,000 launches, and on another thread
    1,000 ranges that overlap without nesting."""
    levels = np.arange(DEPTH)
    names = Texts(levels, [f"level {level}" for level in levels])
    for step in range(20):
        opens, launches, closes = (((3 * step + n) * DEPTH + levels) * _PERIOD_NS for n in range(3))
        generator.add_launches(launches)
        generator.add(
            "ranges", start_ns=opens, end_ns=closes[::-1], name=names, kind="push", thread=1
        )
        generator.add(
            "ranges", start_ns=opens, end_ns=closes, name="request", kind="start", thread=2
        )


def many_stacks(generator: _Generator) -> None:
    """One launch from each leaf of a call tree that is 30 frames deep and forks in its last five."""
    parents, first = np.array([0]), 1
    for depth in range(30):
        parents = np.repeat(parents, 10 if depth >= 25 else 1)
        ids = first + np.arange(len(parents))
        folder = "/app" if depth % 2 else "/env/site-packages/torch"
        generator.add(
            "frames",
            stack=ids,
            parent=np.ma.masked_equal(parents, 0),
            file=Texts(ids % 50, [f"{folder}/module_{number}.py" for number in range(50)]),
            line=1 + ids // 50,
            function=f"function_{depth}",
        )
        parents, first = ids, first + len(ids)
    generator.add_launches(np.arange(STACKS) * _PERIOD_NS, stack=parents)


def many_allocations(generator: _Generator) -> None:
    """A million calls each of cudaMalloc and cudaFree. A hundred allocations are held at a time."""
    numbers = np.arange(ALLOCATIONS)
    block = {"address": (1 << 40) + (numbers % 1000 << 20), "bytes": 256 * (1 + numbers % 4001)}
    for call, event, starts in (
        ("cudaMalloc", "allocate", numbers * _PERIOD_NS),
        ("cudaFree", "free", (numbers + 100) * _PERIOD_NS - 6000),
    ):
        ids = generator.add_calls(call, starts)
        generator.add(
            "memory_events",
            start_ns=starts + 1000,
            name=event,
            memory="device",
            device=0,
            correlation=ids,
            **block,
        )
    generator.add_launches(numbers[::1000] * _PERIOD_NS + 7000)


SHAPES: dict[str, Callable[[_Generator], None]] = {
    "Ranges nested 1,000 deep": deep_ranges,
    "100,000 stacks": many_stacks,
    "A million allocations": many_allocations,
}


def write_shape(folder: Path, title: str) -> None:
    with connect(folder.parent, folders=[folder]) as connection:
        writer = ProfileWriter(folder, connection, origin_ns=0)
        SHAPES[title](_Generator(writer))
        writer.finish(Manifest(FORMAT_VERSION, "benchmarks", "generated", None, source="generated"))


class _Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mib: int


def measure(folder: Path, rounds: int, peer: Path | None) -> None:
    """`peer` is the gputime command of another installation. It takes turns with this one."""
    programs = {"gputime": GPUTIME} | ({"peer": [str(peer)]} if peer else {})
    for number, title in enumerate(SHAPES):
        profile = folder / f"shape-{number}.gputime"
        # In another process, because a child's peak memory starts at its parent's.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_shape, (profile, title))
        costs: defaultdict[str, defaultdict[str, list[_Cost]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for _ in range(rounds):
            for command, arguments in _commands(profile, folder).items():
                for name, program in programs.items():
                    costs[command][name].append(_run([*program, *arguments]))
        _print_table(title, costs)


def _commands(profile: Path, folder: Path) -> dict[str, list[str | Path]]:
    commands: dict[str, list[str | Path]] = {
        "report": ["report", profile],
        "nvprof -i": ["nvprof", "-i", profile],
        "view -o": ["view", profile, "-o", folder / "page.html", "--force"],
    }
    for to in ("chrome", "perfetto", "nvprof", "gputime"):
        output = folder / f"exported-to-{to}"
        commands[f"export --to {to}"] = ["export", profile, "--to", to, "-o", output, "--force"]
    return commands


def _run(command: list[str | Path]) -> _Cost:
    began = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This command failed: {' '.join(map(str, command))}")
    return _Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - began, usage.ru_maxrss >> 10)


def _print_table(title: str, costs: dict[str, dict[str, list[_Cost]]]) -> None:
    """Prints medians. The ratio is of CPU times, to the same installation's report."""
    headings = (f"{name + ': CPU s':>16}  wall s    MiB  × report" for name in costs["report"])
    print(f"\n{title:<26}{''.join(headings)}")
    for command, by_program in costs.items():
        line = f"  {command:<24}"
        for name, runs in by_program.items():
            cpu_s, wall_s, peak_mib = map(median, zip(*runs, strict=True))
            ratio = cpu_s / median(each.cpu_s for each in costs["report"][name])
            line += f"{cpu_s:16.1f}{wall_s:8.1f}{peak_mib:7.0f}{ratio:10.1f}"
        print(line, flush=True)
