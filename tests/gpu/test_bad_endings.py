import os
import signal
import sys
import time

import pytest

from tests.gpu.cuda_programs import PROGRAMS

POOL = """
    import multiprocessing, sys
    from gputime.demo.driver import Gpu

    def work():
        gpu = Gpu()
        values = gpu.allocate(1024)
        for _ in range(100):
            gpu.launch("clamp", values, values, 256, blocks=1)
        gpu.synchronise()

    if __name__ == "__main__":
        workers = [multiprocessing.get_context(sys.argv[1]).Process(target=work) for _ in range(2)]
        for each in workers: each.start()
        for each in workers: each.join()
"""


@pytest.fixture
def endings(nvcc):
    return nvcc("endings.cu")


@pytest.mark.parametrize(
    ("how", "status"), [("kill", -9), ("_exit", 3), ("abort", -6), ("segfault", -11)]
)
@pytest.mark.shares_gpu
def test_a_sudden_end_keeps_all_finished_kernels(record, endings, how, status):
    run = record.run([endings, how], status=status)

    assert run.count("kernels") == 1000
    assert list(run.problems) == ["ended_early"]


def test_a_scheduler_kills_everything(record, gpu, endings):
    with gpu.turn():
        launcher, path = record.start([endings, "wait"])
        launcher.stdout.readline()
        os.killpg(launcher.pid, signal.SIGTERM)
        time.sleep(2)
        os.killpg(launcher.pid, signal.SIGKILL)
        launcher.communicate()

    assert record.open(path).count("kernels") == 1000
    assert not record.open(path).report["capture"]["complete"]


@pytest.mark.parametrize(
    ("how", "id", "error"),
    [
        ("out-of-memory", "out_of_memory", "cudaErrorMemoryAllocation"),
        ("fault", "failed_call", "cudaErrorIllegalAddress"),
    ],
)
def test_earlier_work_is_kept_and_the_failed_call_is_shown(record, endings, how, id, error):
    run = record.run([endings, how], status=1)

    assert run.count("kernels WHERE name LIKE 'spin%' AND end_ns > start_ns") == 1000
    assert run.report["findings"][0]["id"] == id
    assert run.count(f"calls WHERE error = '{error}'") >= 1


@pytest.mark.parametrize(("how", "kernels"), [("reset", 2000), ("fork", 2000), ("exec", 3000)])
@pytest.mark.shares_gpu
def test_resets_forks_and_execs_lose_and_repeat_nothing(record, endings, how, kernels):
    assert record.run([endings, how]).count("kernels WHERE end_ns > start_ns") == kernels


def test_ctrl_c_after_a_million_launches(record, gpu, endings):
    with gpu.turn():
        launcher, _ = record.start([endings, "million"])
        launcher.stdout.readline()
        began = time.monotonic()
        os.killpg(launcher.pid, signal.SIGINT)

    assert "1,000,000 kernels" in launcher.communicate(timeout=60)[1]
    print(f"report after {time.monotonic() - began:.1f} s")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.shares_gpu
def test_pool_workers(record, method):
    run = record.run([*record.script(POOL), method])

    assert run.rows("SELECT count(*) FROM kernels GROUP BY process") == [(100,), (100,)]


@pytest.mark.needs("torch")
@pytest.mark.shares_gpu
def test_torch_profiler_inside_the_program_takes_nothing_from_us(record):
    run = record.run([sys.executable, PROGRAMS / "torch_steps.py", "count"])

    assert run.report["capture"]["complete"]
    assert run.count("ranges WHERE name = 'step'") == 5
    assert run.result.stdout.strip() == "{}"


@pytest.mark.parametrize(
    ("scenario", "most_lost"),
    [("in-flight", 50), ("after-a-burst", 50), ("long-kernel", 50), ("deep-queue", 50)],
)
def test_the_loss_at_a_kill_is_bounded(record, endings, scenario, most_lost):
    run = record.run([endings, scenario], status=-9)

    lost = int(run.result.stdout) - run.count("kernels WHERE end_ns - start_ns > 9000000")
    print(f"{scenario}: {lost} finished kernels of 10 ms lost")
    assert 0 <= lost <= most_lost


@pytest.mark.takes_minutes
def test_thirty_million_graph_kernels(record, gpu, endings):
    bare = gpu.run([endings, "graph", "3000"])
    assert bare.returncode == 0, bare.stderr
    bare_kib = int(bare.stdout.split()[0])
    run = record.run([endings, "graph", "30000"], timeout=600)
    reported_ns = time.monotonic_ns()

    peak_kib, exit_ns = map(int, run.result.stdout.split())
    print(
        f"added {(peak_kib - bare_kib) / 1000:.0f} MB; report after {(reported_ns - exit_ns) / 1e9:.1f} s"
    )
    assert "Capture complete" in run.text
    assert (
        run.count("kernels WHERE end_ns - start_ns BETWEEN 1 AND 10000000 AND start_ns > 0")
        == 30_000_000
    )
