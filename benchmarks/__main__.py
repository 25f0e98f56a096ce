"""Usage: python -m benchmarks [NAME]...   docs/benchmarks.md has the method and the figures."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import latency, overhead

ON_GPU = (*overhead.UNITS, "latency")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(ON_GPU)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--copies", type=int, default=3, help="of each workload, for each profiler")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for benchmark in options.names or ON_GPU:
            if benchmark == "latency":
                latency.measure(folder, options.rounds)
            elif benchmark in overhead.UNITS:
                tools = overhead.tools_for(benchmark)
                overhead.measure(benchmark, tools, folder, options.rounds, options.copies)
            else:
                parser.error(f"there is no benchmark {benchmark}")


main()
