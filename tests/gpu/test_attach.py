"""Attaches to programs that were started without gputime."""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from itertools import accumulate
from statistics import median

import pytest

from tests.gpu import after_imports
from tests.gpu.cuda_programs import PROGRAMS
from tests.running import gputime, line_of, wait_for

SCRIPT = PROGRAMS / "real/running_on.py"
SOURCE = PROGRAMS / "real/running_on.cu"
NEEDS_PYTORCH = [pytest.mark.needs("torch", "torchvision"), pytest.mark.takes_minutes]


class Round:
    """Has the program do that many steps, and time them by its own clock."""

    def __init__(self, program, steps):
        self._program, self._began_ns = program, time.time_ns()
        print(steps, file=program.stdin, flush=True)

    def end(self):
        answer = json.loads(self._program.stdout.readline())
        self.result, self.steps_ns = answer["result"], answer["steps_ns"]
        return self

    def median_ns_during(self, run):
        origin_ns = run.profile.manifest.origin_unix_ns - self._began_ns
        start_ns, end_ns = run.rows("SELECT start_ns, end_ns FROM windows")[0]
        steps = zip(self.steps_ns, accumulate(self.steps_ns), strict=True)
        return median(ns for ns, at_ns in steps if start_ns < at_ns - origin_ns < end_ns)


def best_step_ns(program, step_ns):
    """Other tests' programs take the CPU now and then, so this takes the best of several rounds."""
    return min(median(Round(program, int(3e8 / step_ns)).end().steps_ns) for _ in range(3))


@pytest.mark.parametrize(
    ("way", "marker"),
    [
        pytest.param("train", "# step", marks=NEEDS_PYTORCH),
        pytest.param("serve", "# replay", marks=NEEDS_PYTORCH),
        ("native", "// sort"),
    ],
)
def test_attach_gives_the_step_and_leaves_the_program_as_it_was(record, gpu, nvcc, way, marker):
    ready, is_python = record.folder / "ready", way != "native"
    python = [sys.executable, after_imports.__file__, ready, SCRIPT, way]
    command = python if is_python else [nvcc(SOURCE)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options = ["--duration", "1s", "--stacks", "python" if is_python else "native"]

    with subprocess.Popen(command, env=record.environment, **pipes) as program, ExitStack() as turn:
        wait_for(lambda: not is_python or ready.exists(), 300)
        turn.enter_context(gpu.turn())
        (deadline := threading.Timer(60, program.kill)).start()
        turn.callback(deadline.cancel)
        if is_python:
            print(file=program.stdin)
        first = Round(program, 30).end()
        before_ns, recorded = best_step_ns(program, median(first.steps_ns)), {}
        for path in (record.folder / "first.gputime", record.folder / "second.gputime"):
            recorded[path] = Round(program, int(2.5e9 / before_ns))
            attached = gputime("attach", program.pid, "-o", path, *options)
            assert (attached.returncode, recorded[path].end().result) == (0, first.result), attached
        after_ns = best_step_ns(program, before_ns)

    print(f"{way}: {before_ns} ns before, {after_ns} ns afterwards")
    for path, own in recorded.items():
        run = record.open(path)
        step_ns, own_ns = run.report["step"]["median_ns"], own.median_ns_during(run)
        print(f"{step_ns} ns in {path.name}, and {own_ns} by its own clock")
        assert (run.problems, "overlap_on_streams" in run.notes) == ({}, False)
        assert step_ns == pytest.approx(own_ns, rel=0.05)
        assert run.count(f"origins WHERE line = {line_of(SCRIPT if is_python else SOURCE, marker)}")
    assert after_ns == pytest.approx(before_ns, rel=0.03)
