"""CPU-bound Python whose stacks are deep and always changing: it prints a large module's syntax tree.

It times a round for each line of its input, or runs for the seconds in its argument.
"""

import argparse
import ast
import sys
import time
from pathlib import Path

TREE = ast.parse(Path(argparse.__file__).read_text())
REPEATS = 3

if len(sys.argv) == 2:
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        ast.unparse(TREE)
    sys.exit()
for _ in sys.stdin:
    start = time.perf_counter_ns()
    for _ in range(REPEATS):
        ast.unparse(TREE)
    print(time.perf_counter_ns() - start, flush=True)
