"""The waits before the program starts and after it ends, and the size of the profile."""

import shutil
import subprocess
import time
from pathlib import Path

from benchmarks.tools import GPUTIME, capture_of, compile_cuda, nsys_profile, spread
from gputime.importers.nsys.report import find_nsys

LAUNCHES = 200_000
GRAPH_KERNELS = 30_000_000


def measure(folder: Path, rounds: int) -> None:
    program = [compile_cuda("loops", folder), "once", str(LAUNCHES)]
    tools = {"bare": lambda output: [], "gputime": lambda output: [*GPUTIME, "-o", output]}
    if nsys := find_nsys():
        tools["nsys"] = lambda output: [*nsys_profile(nsys, output), "--stats=true"]
    figures: dict[str, list[tuple[float, float, float]]] = {name: [] for name in tools}
    for number in range(rounds):
        for name, prefix in tools.items():
            output = folder / f"latency-{name}-{number}"
            began = time.monotonic_ns()
            result = subprocess.run([*prefix(output), *program], capture_output=True, text=True)
            finished = time.monotonic_ns()
            start, end = map(int, result.stdout.splitlines()[0].split())
            files = [*output.rglob("*"), *folder.glob(f"{output.name}.*")]
            size = sum(file.stat().st_size for file in files if file.is_file())
            figures[name].append(((start - began) / 1e9, (finished - end) / 1e9, size / LAUNCHES))
            if name == "gputime" and not capture_of(output)["complete"]:
                raise SystemExit(result.stderr)

    print(
        f"\n{f'{LAUNCHES:,} launches':<26}{'s to main()':<24}{'s after main()':<24}bytes a launch"
    )
    for name, rows in figures.items():
        print(
            f"  {name:<24}"
            + "".join(f"{spread(list(each)):<24}" for each in zip(*rows, strict=True))
        )
    if nsys and not list(folder.glob("latency-nsys-*.sqlite")):
        print(
            "  This nsys cannot import what it records, so its wait and size stop short of a report."
        )


def after_a_long_run(folder: Path, rounds: int, peer: Path | None) -> None:
    """Measures the wait from the end of main() to the end of the report, for a long run of graphs."""
    program = [compile_cuda("loops", folder), "graphs", str(GRAPH_KERNELS)]
    tools = {"gputime": GPUTIME} | ({"the peer": [peer]} if peer else {})
    figures: dict[str, list[tuple[float, float]]] = {name: [] for name in tools}
    output = folder / "long.gputime"
    for _ in range(rounds):
        for name, command in tools.items():
            result = subprocess.run(
                [*command, "-o", output, *program], capture_output=True, text=True
            )
            finished = time.monotonic_ns()
            start, end = map(int, result.stdout.split())
            figures[name].append(((end - start) / 1e9, (finished - end) / 1e9))
            if f"{GRAPH_KERNELS:,} kernels" not in result.stderr or "incomplete" in result.stderr:
                raise SystemExit(result.stderr)
            shutil.rmtree(output)

    print(f"\n{f'{GRAPH_KERNELS:,} graph kernels':<30}{'s in main()':<26}s after main()")
    for name, rows in figures.items():
        print(
            f"  {name:<28}"
            + "".join(f"{spread(list(each)):<26}" for each in zip(*rows, strict=True))
        )
