"""The findings about slow kernels and memory on real models, and their projections against the mended runs."""

import sys

import pytest

from tests.gpu.cuda_programs import EXAMPLES, PROGRAMS, real_program
from tests.gpu.recorder import findings_without_the_wait
from tests.running import line_of

pytestmark = [
    pytest.mark.takes_minutes,
    pytest.mark.needs("torch", "transformers", "torchvision"),
]
SLOW_KERNELS = ("no_tensor_cores", "unaligned_matmul", "layout_conversions", "unfused_attention")


def check_pair(record, command, id, marked, cause=None):
    flawed, mended = record.run_each(
        [[sys.executable, *command, *more] for more in ([], ["fixed"])]
    )

    top, step_ns = flawed.report["findings"][0], mended.report["step"]["mean_ns"]
    print(
        f"{id}: {flawed.report['step']['mean_ns']}, projected {top['step_after_fix_ns']}, measured {step_ns}"
    )
    assert (top["id"], top["cause"]) == (id, cause)
    assert top["place"] == f"{command[0].name}:{line_of(command[0], marked)}"
    assert (id, cause) not in [(each["id"], each["cause"]) for each in mended.report["findings"]]
    if top["step_after_fix_ns"]:
        low, high = top["step_after_fix_ns"]
        assert low <= step_ns <= high <= 2 * low


@pytest.mark.parametrize("id", [*SLOW_KERNELS, "unfused_elementwise"])
def test_the_example(record, id):
    check_pair(record, [EXAMPLES / f"{id}.py"], id, "    loss = ")


@pytest.mark.parametrize("id", SLOW_KERNELS)
def test_another_program(record, id):
    marked = "# scores" if id == "unfused_attention" else "# model"

    check_pair(record, [PROGRAMS / "real/other_flaws.py", id], id, marked)


@pytest.mark.parametrize("id", ["no_tensor_cores", "layout_conversions", "unfused_attention"])
def test_a_third_program(record, id):
    check_pair(record, [PROGRAMS / "real/third_flaws.py", id], id, "# model")


@pytest.mark.needs("cupy")
def test_unfused_cupy_code(record):
    check_pair(
        record, [PROGRAMS / "real/option_prices.py", "fusing"], "unfused_elementwise", "# prices"
    )


@pytest.mark.needs("cupy")
@pytest.mark.shares_gpu
def test_cupy_running_out_of_memory(record):
    script = PROGRAMS / "real/option_prices.py"

    top = record.run([sys.executable, script, "keeping"], status=1).report["findings"][0]
    assert (top["id"], top["place"]) == (
        "out_of_memory",
        f"{script.name}:{line_of(script, '# prices')}",
    )


def test_an_unfused_optimizer(record):
    command = [PROGRAMS / "real/other_flaws.py", "optimizer"]

    check_pair(record, command, "unfused_elementwise", "# optimizer", "optimizer")


@pytest.mark.shares_gpu
@pytest.mark.parametrize(("id", "status"), [("memory_growth", 0), ("out_of_memory", 1)])
def test_kept_outputs(record, id, status):
    script = EXAMPLES / f"{id}.py"

    top = record.run([sys.executable, script], status=status).report["findings"][0]
    assert (top["id"], top["evidence"]["growing_line"]) == (
        id,
        f"{script.name}:{line_of(script, '.logits')}",
    )
    assert id not in record.run([sys.executable, script, "fixed"]).findings


@pytest.mark.shares_gpu
def test_the_peak_is_pytorchs_and_the_leak_has_its_line(record):
    script = PROGRAMS / "real/leak.py"
    run = record.run([sys.executable, script], "--memory")

    assert run.report["tensor_memory"][0]["peak_bytes"] == int(run.result.stdout)
    assert run.findings["memory_growth"]["place"] == f"leak.py:{line_of(script, '# leak')}"


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        # Eager mode does leave chains of elementwise kernels.
        ("well_tuned.py training", {"unfused_elementwise"}),
        ("well_tuned.py compiled", set()),
        ("well_tuned.py decoder", set()),
        pytest.param("well_tuned_flax.py", set(), marks=pytest.mark.needs("flax", "optax")),
        ("products.cu", set()),
    ],
)
def test_a_well_tuned_program_gets_no_false_finding(record, program, expected):
    run = record.run(real_program(program))

    assert run.problems == {}
    assert run.report["step"]["steps"] >= 10
    # With a cold cache, compiling is much of so short a run.
    assert findings_without_the_wait(run).keys() - {"compilation"} <= expected
