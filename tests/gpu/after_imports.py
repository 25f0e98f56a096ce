"""Runs a Python program, but pauses between its imports and the rest of it.

    python after_imports.py READY_FILE PROGRAM.py [ARGUMENT]...

It creates READY_FILE once the imports are done, and goes on when it reads a line from stdin.
"""

import ast
import os
import runpy
import sys
from contextlib import contextmanager
from importlib import import_module
from itertools import takewhile
from pathlib import Path

FRAMEWORKS = {"cupy", "jax", "torch", "triton"}
# PyTorch imports its compiler, which takes seconds, only when a program first uses one of these.
_USERS_OF_DYNAMO = ("torch.optim", "torch.compile")


def opening_imports(program):
    """Returns the modules imported before any other statement, which could set a variable for them."""
    tree = ast.parse(program.read_text())
    statements = tree.body[1:] if ast.get_docstring(tree) else tree.body
    modules = []
    for each in takewhile(lambda each: isinstance(each, ast.Import | ast.ImportFrom), statements):
        is_plain = isinstance(each, ast.Import)
        modules += [alias.name for alias in each.names] if is_plain else [each.module]
    return modules


def imports_a_framework(program):
    return any(name.partition(".")[0] in FRAMEWORKS for name in opening_imports(program))


@contextmanager
def _leaving_some_cores_free():
    """Many programs import at once, and the one that has the GPU may be measuring time."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[len(cores) // 4 :])
    yield
    os.sched_setaffinity(0, cores)


def main():
    ready, program = map(Path, sys.argv[1:3])
    sys.argv, sys.path[0] = sys.argv[2:], str(program.parent)
    modules = opening_imports(program)
    if any(name in program.read_text() for name in _USERS_OF_DYNAMO):
        modules.append("torch._dynamo")
    with _leaving_some_cores_free():
        for name in modules:
            import_module(name)
    ready.touch()
    if not sys.stdin.readline():
        sys.exit("The test ended before this program had its turn.")
    runpy.run_path(str(program), run_name="__main__")


if __name__ == "__main__":
    main()
