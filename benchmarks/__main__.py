"""Usage: python -m benchmarks [NAME]...   docs/benchmarks.md has the method and the figures."""

import argparse
import compileall
import tempfile
from pathlib import Path

import gputime
from benchmarks import counters, latency, overhead, reading, sampler, shapes, viewer

BY_DEFAULT = (*overhead.UNITS, "latency", "one-pass", "sampling")
OTHERS = {
    "always-on": overhead.always_on,
    "latency": latency.measure,
    "one-pass": counters.one_pass,
    "kernel-lines": counters.kernel_lines,
    "sampling": counters.sampling,
    "stack-sampling": sampler.costs,
    "huge-trace": reading.huge_trace,
    "ranks": reading.ranks,
    "parallel-job": reading.parallel_job,
    "replays": reading.replays,
    "viewer": viewer.measure,
}
WITH_A_PEER = {
    "exit": latency.after_a_long_run,
    "scale": reading.scale,
    "processes": reading.processes,
    "shapes": shapes.measure,
}
WITH_A_FILE = {"nsys-export": reading.nsys_export, "torch-trace": reading.torch_trace}


def main() -> None:
    known = [*overhead.UNITS, *OTHERS, *WITH_A_PEER, *(f"{name}=FILE" for name in WITH_A_FILE)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--copies", type=int, default=3, help="of each workload, for each profiler")
    parser.add_argument(
        "--peer", type=Path, help=f"another installation's gputime, for {', '.join(WITH_A_PEER)}"
    )
    options = parser.parse_args()
    compileall.compile_dir(Path(gputime.__file__).parent, quiet=1)  # as an install does
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, _, file in (each.partition("=") for each in options.names or BY_DEFAULT):
            if name in overhead.UNITS:
                overhead.measure(
                    name, overhead.tools_for(name), folder, options.rounds, options.copies
                )
            elif name in OTHERS:
                OTHERS[name](folder, options.rounds)
            elif name in WITH_A_PEER:
                WITH_A_PEER[name](folder, options.rounds, options.peer)
            elif name in WITH_A_FILE and file:
                WITH_A_FILE[name](folder, options.rounds, Path(file))
            else:
                parser.error(f"the benchmarks are {', '.join(known)}")


if __name__ == "__main__":
    main()
