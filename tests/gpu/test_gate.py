"""`diff --fail-above` on real runs, which differ by themselves."""

import sys
from itertools import pairwise

import pytest

from tests.gpu.cuda_programs import PROGRAMS
from tests.running import flat, gputime, line_of

PROGRAM = PROGRAMS / "real/gated.py"
pytestmark = [pytest.mark.takes_minutes, pytest.mark.needs("torch")]


def gate(old, new):
    return gputime("diff", old.path, new.path, "--fail-above=step=5", "--fail-above=memory=10")


def test_unchanged_runs_pass_and_each_regression_fails_with_its_place(record):
    places = {
        "layer": "3.mlp.* (Linear)",
        "cpu": f"gated.py:{line_of(PROGRAM, '# cpu')}",
        "memory": f"gated.py:{line_of(PROGRAM, '# memory')}",
    }
    runs = record.run_each([[sys.executable, PROGRAM, each] for each in [*places, *["none"] * 11]])
    regressed, unchanged = runs[: len(places)], runs[len(places) :]

    print([each.report["step"]["mean_ns"] for each in runs])
    assert [gate(old, new).returncode for old, new in pairwise(unchanged)] == [0] * 10
    for run, place in zip(regressed, places.values(), strict=True):
        result = gate(unchanged[0], run)
        assert (result.returncode, place in flat(result.stdout)) == (1, True), result.stdout
