import json
import subprocess
import sys

import pytest

from benchmarks.generated import write_job
from benchmarks.parallel_job import Job, write_parallel_job
from tests.profiles import MS, SHARED, in_ms, kernel, needs_shared
from tests.running import flat, gputime, wait_for


def ranks_of(*arguments):
    result = gputime("report", *arguments, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["ranks"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    path = tmp_path_factory.mktemp("job") / "job.gputime"
    write_job(path, ranks=256, steps=20, slow_rank=137, slow_part="backward")
    return path, ranks_of(path, "--ranks")


def test_a_planted_straggler_is_found_among_256_ranks_whose_clocks_differ(job):
    _, ranks = job

    straggler = ranks["straggler"]
    assert (ranks["count"], straggler["rank"], straggler["cause"], straggler["name"]) == (
        256,
        137,
        "kernels",
        "backward",
    )
    assert straggler["extra_ns"] == pytest.approx(20 * 1e6, rel=0.1)
    assert (ranks["kernels"][0]["name"], ranks["kernels"][0]["max_rank"]) == ("backward", 137)


def test_a_slow_host_is_blamed_on_its_range_and_the_full_report_agrees(tmp_path):
    write_job(path := tmp_path / "job.gputime", ranks=4, steps=20, slow_rank=2, slow_part="load")

    assert ranks_of(path) == ranks_of(path, "--ranks")
    text = gputime("report", path).stdout
    assert "Rank 2 on node0 holds the others back" in flat(text)
    assert "waits for the CPU, in range 'load'" in flat(text)
    assert len(text.splitlines()) <= 45


@pytest.mark.parametrize("count", [2, 8])
def test_noise_is_no_straggler(tmp_path, count):
    write_job(path := tmp_path / "job.gputime", ranks=count, steps=20)

    assert ranks_of(path)["straggler"] is None


def parallel(folder, **faults):
    write_parallel_job(path := folder / "parallel.gputime", Job(3, stages=3, width=2, **faults))
    return path


def test_the_stages_of_a_pipeline_may_differ(tmp_path):
    ranks = ranks_of(parallel(tmp_path), "--ranks")

    assert (ranks["straggler"], ranks["is_straggler_changing"], ranks["hang"]) == (
        None,
        False,
        None,
    )
    assert ranks["waiting"]["waiting_ns"] < ranks["waiting"]["transfer_ns"]


@pytest.mark.parametrize("slow", [0, 9, 17])
def test_the_rank_that_starts_a_chain_of_waits_is_the_straggler(tmp_path, slow):
    straggler = ranks_of(parallel(tmp_path, slow_ranks=(slow,)), "--ranks")["straggler"]

    assert (straggler["rank"], straggler["cause"]) == (slow, "idle_on_host")
    assert straggler["extra_ns"] == pytest.approx(12 * 4 * MS, rel=0.1)


def test_no_rank_is_blamed_if_each_step_has_another_straggler(tmp_path):
    path = tmp_path / "job.gputime"
    write_parallel_job(path, Job(2, stages=1, width=6, slow_ranks=tuple(range(12))))
    ranks = ranks_of(path, "--ranks")

    assert (ranks["straggler"], ranks["is_straggler_changing"]) == (None, True)


@pytest.mark.parametrize("stopped", [0, 9, 17])
def test_a_hang_is_traced_to_the_rank_that_waits_for_nobody(tmp_path, stopped):
    hang = ranks_of(parallel(tmp_path, stopped_rank=stopped), "--ranks")["hang"]

    assert [each["ranks"] for each in hang["entered"]] == [[stopped ^ 1]]
    assert [(each["ranks"], each["waits_in"]) for each in hang["absent"]] == [([stopped], None)]


def test_the_gpus_of_one_process_are_compared_like_ranks(make):
    rows = [
        kernel(20 * step, 20 * step + (18 if device == 2 else 10), "solve", device=device)
        for step in range(5)
        for device in range(4)
    ]
    ranks = ranks_of(make(in_ms(*rows)).path, "--ranks")

    straggler = ranks["straggler"]
    assert (ranks["count"], straggler["rank"], straggler["name"]) == (4, 2, "solve")


@needs_shared
def test_overlap_agrees_with_holistic_trace_analysis():
    ranks = ranks_of(SHARED / "kineto/multirank", "--ranks")

    hidden = [
        (each["hidden_communication_ns"], each["parts"]["communication"]) for each in ranks["times"]
    ]
    # Its get_comm_comp_overlap, with include_last_profiler_step=True.
    assert [100 * a / (a + b) for a, b in hidden] == pytest.approx([14.95, 19.93], abs=0.1)
    assert ranks == ranks_of(SHARED / "kineto/multirank")


@pytest.fixture
def dask(tmp_path, resources):
    def start(*arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        where = ("--scheduler-file", tmp_path / "at.json", "--host", "127.0.0.1")
        dashboard = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [sys.executable, "-m", "dask", *arguments, *where, *dashboard]
        process = resources.enter_context(subprocess.Popen(command, cwd=tmp_path, **quiet))
        resources.callback(process.kill)
        return process

    start("scheduler", "--port", "0")
    workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
    wait_for(
        lambda: (tmp_path / "at.json").exists() and (tmp_path / "at.json").read_text().endswith("}")
    )
    return json.loads((tmp_path / "at.json").read_text())["address"], workers


def test_a_cluster_gives_the_local_report_though_a_worker_is_killed(job, dask):
    from distributed import Client

    (path, local), (address, workers) = job, dask
    command = [sys.executable, "-m", "gputime", "report", path, "--ranks", "--format", "json"]
    with Client(address) as client:
        client.wait_for_workers(2)
        with subprocess.Popen([*command, "--cluster", address], stdout=subprocess.PIPE) as report:
            wait_for(
                lambda: (
                    min(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
                    > 5
                )
            )
            workers[0].kill()
            assert report.poll() is None
            assert json.load(report.stdout)["ranks"] == local


@pytest.mark.parametrize("faults", [{"slow_ranks": (7,)}, {"stopped_rank": 9}])
def test_a_cluster_matches_collectives_as_this_machine_does(tmp_path, dask, faults):
    path = parallel(tmp_path, **faults)

    assert ranks_of(path, "--ranks", "--cluster", dask[0]) == ranks_of(path, "--ranks")


def test_an_unreachable_scheduler_is_a_clear_error(job):
    result = gputime("report", job[0], "--cluster", "tcp://127.0.0.1:1")

    assert result.returncode == 2
    assert "No Dask scheduler answers at tcp://127.0.0.1:1" in flat(result.stderr)
    assert "Traceback" not in result.stderr
