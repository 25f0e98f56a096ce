import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gpu.cuda_programs import PROGRAMS
from tests.running import by_name


@pytest.mark.needs("torch")
@pytest.mark.shares_gpu
def test_pytorch_kernel_counts_equal_torch_profilers(record, gpu):
    command = [sys.executable, PROGRAMS / "torch_steps.py"]
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(gpu.run, [*command, "count"], cwd=record.folder)
        run = record.run(command, "--paused")

    ours = dict(run.rows("SELECT name, count(*) FROM kernels GROUP BY name"))
    assert ours == json.loads(theirs.result().stdout), theirs.result().stderr
    assert run.report["capture"]["complete"]
    everything_ns = sum(row["total_ns"] for row in run.report["gpu"])
    assert by_name(run.report["ranges"])["step"]["gpu_ns"] == everything_ns  # backward included
    assert len(run.result.stderr.splitlines()) <= 45


@pytest.mark.needs("triton")
@pytest.mark.shares_gpu
def test_triton(record):
    run = record.run([sys.executable, PROGRAMS / "triton_add.py"])

    assert run.result.stdout == "7\n"
    assert by_name(run.report["gpu"])["add_one"]["calls"] == 7
    assert run.report["capture"]["complete"]


@pytest.mark.needs("triton")
def test_tritons_autotuner_is_told_from_the_programs_work(record):
    run = record.run([sys.executable, PROGRAMS / "triton_tuned.py"])

    (account,) = run.report["accounting"]
    assert run.result.stdout == "7\n"
    assert account["autotuning_ns"] > 0.99 * account["parts"]["kernels"]
    assert "launch_bound" not in run.findings


@pytest.mark.needs("jax")
@pytest.mark.shares_gpu
def test_jax(record):
    source = """
        import jax, jax.numpy as jnp
        step = jax.jit(lambda x: jnp.tanh(x @ x))
        x = jnp.ones((512, 512))
        for _ in range(37):
            x = step(x)
        x.block_until_ready()
    """
    run = record.python(source)

    assert any(row["calls"] >= 37 for row in run.report["gpu"] if row["kind"] == "kernel")
    assert run.report["capture"]["complete"]
    assert "failed_call" not in run.findings


@pytest.mark.needs("jax")
@pytest.mark.shares_gpu
def test_jax_survives_updating_its_graph_at_every_step(record):
    # With these, what reads freed memory reads rubbish.
    heap = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    run = record.run([sys.executable, PROGRAMS / "jax_steps.py"], env=heap)

    assert run.result.stdout == "the loss fell\n"
    assert run.value("SELECT count(DISTINCT correlation) FROM kernels WHERE graph NOT NULL") >= 90
    assert run.profile.processes[0].state.notes["peer_copies"] == "given up"
    assert run.report["capture"]["complete"]


@pytest.mark.needs("cupy")
@pytest.mark.shares_gpu
def test_cupy(record):
    run = record.python("""
        import cupy
        x = cupy.zeros(1 << 20, "float32")
        for _ in range(11):
            x = cupy.sin(x)
        x.get()
    """)

    gpu = by_name(run.report["gpu"])
    assert gpu["cupy_sin__float32_float32"]["calls"] == 11
    assert gpu["memcpy DtoH"]["bytes"] == 4 << 20
    assert run.report["capture"]["complete"]
