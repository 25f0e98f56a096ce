"""An autotuner's trial runs are not the program's main work."""

import pytest

from tests.profiles import MS, call, in_ms, kernel

PACKAGES = "/env/lib/python3.12/site-packages"


def tuned_program(file, function):
    """Two hundred launch-bound trials, a second of compiling, and then steps that keep the GPU busy."""
    frames = [
        {"stack": 1, "file": "/home/train.py", "line": 8, "function": "main"},
        {"stack": 2, "parent": 1, "file": f"{PACKAGES}/{file}", "function": function},
        {"stack": 3, "parent": 2, "file": "<string>", "line": 5, "function": "launcher"},
    ]
    rows = []
    for id in range(1, 201):
        at = id * 0.4
        rows += call(at, at + 0.01, correlation=id, stack=3), kernel(at, at + 0.2, "k", id)
    for id in range(201, 211):
        rows += call(1000, 1000, correlation=id, stack=1), kernel(800 + id, 801 + id, "k", id)
    return [*(("frames", frame) for frame in frames), *in_ms(*rows)]


@pytest.mark.parametrize(
    ("file", "function"),
    [
        ("torch/_inductor/runtime/benchmarking.py", "Benchmarker.benchmark"),
        ("triton/runtime/autotuner.py", "Autotuner._bench"),
    ],
)
def test_trials_are_warm_up_and_belong_to_the_users_line(make, file, function):
    made = make(tuned_program(file, function))

    (account,) = made.report["accounting"]
    assert account["autotuning_ns"] == pytest.approx(40 * MS, abs=0.2 * MS)
    assert account["warm_up_idle_ns"] == pytest.approx(account["parts"]["idle_on_host"], rel=0.01)
    assert made.findings == {}
    assert "80% of the GPU's work was an autotuner's trial runs." in " ".join(
        made.whole_run.lines()
    )
    assert [each["file"] for each in made.report["source_lines"]] == ["/home/train.py"]


def test_a_kernel_that_was_tuned_earlier_is_ordinary_work(make):
    made = make(tuned_program("triton/runtime/autotuner.py", "Autotuner.run"))

    assert made.report["accounting"][0]["autotuning_ns"] == 0
    assert "idle_gaps" in made.whole_run.findings
