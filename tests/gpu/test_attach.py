"""Attaches to programs that were started without gputime."""

import json
import subprocess
import sys
import threading
from contextlib import ExitStack
from statistics import median

import pytest

from tests.gpu import after_imports
from tests.gpu.cuda_programs import PROGRAMS
from tests.running import gputime, line_of, wait_for

SCRIPT = PROGRAMS / "real/running_on.py"
NEEDS_PYTORCH = [pytest.mark.needs("torch", "torchvision"), pytest.mark.takes_minutes]


@pytest.mark.parametrize(
    ("way", "marker"),
    [
        pytest.param("train", "# step", marks=NEEDS_PYTORCH),
        pytest.param("serve", "# replay", marks=NEEDS_PYTORCH),
        ("native", None),
    ],
)
def test_attach_gives_the_step_and_leaves_the_program_as_it_was(record, gpu, nvcc, way, marker):
    ready = record.folder / "ready"
    python = [sys.executable, after_imports.__file__, ready, SCRIPT, way]
    command = python if marker else [nvcc("real/running_on.cu")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def begin_round(steps):
        print(steps, file=program.stdin, flush=True)

    def end_round():
        answer = json.loads(program.stdout.readline())
        return answer["result"], median(answer["steps_ns"])

    with subprocess.Popen(command, env=record.environment, **pipes) as program, ExitStack() as turn:
        wait_for(lambda: not marker or ready.exists(), 300)
        turn.enter_context(gpu.turn())
        (deadline := threading.Timer(60, program.kill)).start()
        turn.callback(deadline.cancel)
        if marker:
            print(file=program.stdin)
        begin_round(100)
        result, step_ns = end_round()
        attaches = {}
        for path in (record.folder / "first.gputime", record.folder / "second.gputime"):
            begin_round(int(4e9 / step_ns))
            attaches[path] = gputime("attach", program.pid, "-o", path, "--duration", "1s")
            assert end_round()[0] == result
        begin_round(100)
        afterwards = end_round()

    print(f"{way}: {step_ns} ns before, {afterwards[1]} ns afterwards")
    assert afterwards == (result, pytest.approx(step_ns, rel=0.03))
    for path, attached in attaches.items():
        assert attached.returncode == 0, attached
        run = record.open(path)
        print(f"{run.report['step']['median_ns']} ns in {path.name}")
        assert run.problems == {}
        assert run.report["step"]["median_ns"] == pytest.approx(step_ns, rel=0.05)
        assert not marker or run.count(f"origins WHERE line = {line_of(SCRIPT, marker)}")
