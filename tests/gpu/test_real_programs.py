"""Unannotated programs, with their own clocks, nsys, torch.profiler and PyTorch's flop counter as oracles."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gputime.importers.nsys.report import export_to_sqlite, find_nsys
from tests import real_programs
from tests.gpu.cuda_programs import real_program
from tests.gpu.turns import Gpu

pytestmark = pytest.mark.takes_minutes


def printed(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def compilers_caches(folder):
    """A cache gives all runs the same kernels, and keeps compiling and tuning out of the later ones."""
    return {
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "torchinductor_cache"),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax_cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }


def compiles(name):
    return "compiled" in name or "flax" in name


each_program = pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.needs(*each.needs))
        for name, each in real_programs.PROGRAMS.items()
    ],
)


@each_program
def test_results_steps_and_origins(record, name):
    program = real_program(real_programs.PROGRAMS[name].command)
    record.environment |= compilers_caches(record.folder)
    with ThreadPoolExecutor() as pool:
        bare = pool.submit(Gpu(shares=True).run, program, env=record.environment, cwd=record.folder)
        if compiles(name):
            bare.result()
        run = record.run(program)
    (record.folder / f"{name}.json").write_text(json.dumps(printed(run.result)))

    assert printed(run.result)["result"] == printed(bare.result())["result"]
    real_programs.check_steps_and_origins(name, run, printed(run.result))
    assert len(run.lines()) <= 45


@each_program
@pytest.mark.shares_gpu
@pytest.mark.skipif(not find_nsys(), reason="no nsys")
def test_nsys_counts_as_many_kernels(record, gpu, name):
    program = real_program(real_programs.PROGRAMS[name].command)
    record.environment |= compilers_caches(record.folder)
    where = {"env": record.environment, "cwd": record.folder}
    report = record.folder / "run.nsys-rep"
    if compiles(name):
        printed(gpu.run(program, **where))
    nsys = [find_nsys(), "profile", "-t", "cuda", "-s", "none", "--cuda-graph-trace=node"]
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(gpu.another().run, [*nsys, "-o", report, *program], **where)
        run = record.run(program)
    assert theirs.result().returncode == 0, theirs.result().stderr
    if not report.exists() and report.with_suffix(".qdstrm").exists():
        pytest.skip("this nsys cannot convert its own recordings")

    with closing(sqlite3.connect(export_to_sqlite(report, record.folder))) as database:
        (expected,) = database.execute("SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL").fetchone()
    print(f"{name}: {run.count('kernels')} kernels, and {expected} by nsys")
    assert (run.count("kernels"), run.problems) == (expected, {})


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
