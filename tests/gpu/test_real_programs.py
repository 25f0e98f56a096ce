"""Unannotated programs, with their own clocks, torch.profiler and PyTorch's flop counter as oracles."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import real_programs
from tests.gpu.cuda_programs import real_program
from tests.gpu.turns import Gpu

pytestmark = pytest.mark.takes_minutes


def printed(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.needs(*each.needs))
        for name, each in real_programs.PROGRAMS.items()
    ],
)
def test_results_steps_and_origins(record, name):
    program = real_program(real_programs.PROGRAMS[name].command)
    # A compiler's cache gives both runs the same kernels, and keeps compiling out of the lone turn.
    record.environment |= {
        "TORCHINDUCTOR_CACHE_DIR": str(record.folder / "torchinductor_cache"),
        "JAX_COMPILATION_CACHE_DIR": str(record.folder / "jax_cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    with ThreadPoolExecutor() as pool:
        bare = pool.submit(Gpu(shares=True).run, program, env=record.environment, cwd=record.folder)
        if "compiled" in name or "flax" in name:
            bare.result()
        run = record.run(program)
    (record.folder / f"{name}.json").write_text(json.dumps(printed(run.result)))

    assert printed(run.result)["result"] == printed(bare.result())["result"]
    real_programs.check_steps_and_origins(name, run, printed(run.result))
    assert len(run.lines()) <= 45


@pytest.mark.needs("torch", "transformers")
def test_each_modules_time_is_torch_profilers(record):
    trace = record.folder / "trace.json"
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(Gpu(shares=False).run, [*real_program("llama.py profiled"), trace])
        run = record.run(real_program("llama.py train"))
    assert theirs.result().returncode == 0, theirs.result().stderr

    expected = real_programs.torch_profilers_ns(trace, steps=3)
    assert len(expected) >= 12
    allowed_ns = 0.03 * run.report["step"]["mean_ns"]
    assert real_programs.ns_by_class_and_phase(run) == pytest.approx(expected, abs=allowed_ns)


@pytest.mark.shares_gpu
@pytest.mark.parametrize(
    ("watched", "counted"),
    [
        pytest.param("llama.py sdpa", "llama.py flops", marks=pytest.mark.needs("transformers")),
        pytest.param("resnet.py", "resnet.py flops", marks=pytest.mark.needs("torchvision")),
    ],
)
def test_flops_equal_pytorchs_counter(record, watched, counted):
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(Gpu(shares=True).run, real_program(counted))
        run = record.run(real_program(watched), "--operators")

    step = run.report["step"]
    assert step["flops"]["flops"] == printed(theirs.result())["result"]
    assert 0 < step["flops"]["utilisation"] < 1
    assert 3 <= step["watched"]["count"] <= 5
    assert (run.problems, "no_operators" in run.notes) == ({}, False)
