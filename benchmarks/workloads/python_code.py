"""CPU-bound Python whose stacks are deep and always changing: it prints a large module's syntax tree.

Usage: python_code.py REQUESTS ANSWERS, or python_code.py SECONDS
"""

import argparse
import ast
import os
import sys
import time
from pathlib import Path

TREE = ast.parse(Path(argparse.__file__).read_text())
REPEATS = 10

if len(sys.argv) == 2:
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        ast.unparse(TREE)
    sys.exit()
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # cores differ by more than sampling costs
with Path(sys.argv[1]).open() as rounds, Path(sys.argv[2]).open("w", buffering=1) as results:
    for _ in rounds:
        start = time.perf_counter_ns()
        for _ in range(REPEATS):
            ast.unparse(TREE)
        print((time.perf_counter_ns() - start) / REPEATS, file=results)
