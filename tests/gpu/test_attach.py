"""Attaches to programs that were started without gputime."""

import json
import subprocess
import sys
from statistics import median

import pytest

from tests.gpu.cuda_programs import PROGRAMS
from tests.running import gputime, line_of

SCRIPT = PROGRAMS / "real/running_on.py"
NEEDS_PYTORCH = pytest.mark.needs("torch", "torchvision")


@pytest.mark.parametrize(
    ("way", "marker"),
    [
        pytest.param("train", "# step", marks=NEEDS_PYTORCH),
        pytest.param("serve", "# replay", marks=NEEDS_PYTORCH),
        ("native", None),
    ],
)
def test_attach_gives_the_step_and_leaves_the_program_as_it_was(record, gpu, nvcc, way, marker):
    command = [sys.executable, SCRIPT, way] if marker else [nvcc("real/running_on.cu")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def begin_round(steps):
        print(steps, file=program.stdin, flush=True)

    def end_round():
        answer = json.loads(program.stdout.readline())
        return answer["result"], median(answer["steps_ns"])

    with gpu.turn(), subprocess.Popen(command, env=record.environment, **pipes) as program:
        begin_round(200)
        result, step_ns = end_round()
        for name in ("first.gputime", "second.gputime"):
            begin_round(int(6e9 / step_ns))
            attached = gputime(
                "attach", program.pid, "-o", record.folder / name, "--duration", "1s"
            )
            assert end_round()[0] == result
            run = record.open(record.folder / name)
            assert attached.returncode == 0 and run.problems == {}, attached
            assert run.report["step"]["median_ns"] == pytest.approx(step_ns, rel=0.05)
            assert not marker or run.count(f"origins WHERE line = {line_of(SCRIPT, marker)}")
        begin_round(200)
        assert end_round() == (result, pytest.approx(step_ns, rel=0.03))
