from statistics import median

import pytest

from tests.running import GPUTIME, by_name, gputime


@pytest.fixture
def known(record, nvcc):
    return lambda scenario, *options: record.run([nvcc("known.cu"), scenario], *options)


def test_spin_durations_are_exact_and_the_default_report_needs_no_flag(known):
    run = known("durations")

    measured = [ns for (ns,) in run.rows("SELECT end_ns - start_ns FROM kernels ORDER BY start_ns")]
    assert len(measured) == 20
    for place, wanted in enumerate((10_000, 100_000, 1_000_000, 10_000_000)):
        assert median(measured[5 * place : 5 * place + 5]) == pytest.approx(
            wanted, rel=0.02, abs=2000
        )
    assert (
        "Capture complete. All 20 kernel launches were recorded. GPU: 20 kernels on NVIDIA"
        in run.text
    )
    assert "spin" in run.text
    calls = set(by_name(run.report["calls"])) - {"cuLibraryLoadData"}  # lazy loading
    assert calls == {"cudaLaunchKernel", "cudaDeviceSynchronize"}


def test_gpu_and_host_times_are_on_one_clock(known):
    run = known("durations")

    early_ns = run.value("""
        SELECT max(calls.start_ns - kernels.start_ns) FROM kernels JOIN calls USING (correlation)
    """)
    waited_ns = run.value("SELECT max(end_ns) FROM calls") - run.value(
        "SELECT max(end_ns) FROM kernels"
    )
    assert early_ns < 10_000
    assert -10_000 < waited_ns < 1_000_000


@pytest.mark.shares_gpu
def test_copies_memsets_and_shapes_are_exact(known):
    run = known("transfers")

    assert run.rows("""
        SELECT direction, bytes, source_memory, destination_memory, calls.name
        FROM copies JOIN calls USING (correlation) ORDER BY correlation
    """) == [
        ("HtoD", 2**20, "pageable", "device", "cudaMemcpy"),
        ("DtoH", 2**19, "device", "pinned", "cudaMemcpyAsync"),
        ("DtoD", 2**18, "device", "device", "cudaMemcpy"),
    ]
    assert run.rows("SELECT bytes, value FROM memsets") == [(2**17, 7)]
    assert run.rows("""
        SELECT name, grid_x, grid_y, grid_z, block_x, block_y, block_z, static_shared_bytes,
               dynamic_shared_bytes, registers > 0
        FROM kernels
    """) == [("void shaped<64>(float*)", 2, 3, 4, 8, 4, 2, 256, 1024, True)]
    assert run.value("SELECT uuid FROM devices WHERE device = 0").startswith("GPU-")


@pytest.mark.shares_gpu
def test_an_unchecked_failed_launch_is_explained(known):
    run = known("failed_launch")

    assert run.findings["failed_call"]["evidence"]["call"] == "cudaLaunchKernel"
    assert "4,096 threads a block" in run.text
    assert run.report["capture"]["complete"]


@pytest.mark.shares_gpu
def test_start_up_queries_are_hidden_by_default_and_one_row_with_all_calls(known):
    run = known("transfers", "--calls", "all")

    assert by_name(run.report["calls"])["(start-up queries)"]["calls"] > 100
    assert "cuDeviceGetAttribute" not in run.text
    assert "cuDeviceGetAttribute" in gputime("report", run.path, "--unfold", "--rows", 0).stdout
    assert "failed_call" not in run.findings


@pytest.mark.shares_gpu
def test_a_three_node_graph_replayed_ten_times_is_thirty_kernels(known):
    run = known("graph")

    assert run.rows("""
        SELECT calls.name, count(*), count(DISTINCT correlation), count(graph)
        FROM kernels JOIN calls USING (correlation) GROUP BY ALL
    """) == [("cudaGraphLaunch", 30, 10, 30)]
    assert run.report["capture"]["complete"]


@pytest.mark.parametrize("calls", ["default", "none"])
@pytest.mark.shares_gpu
def test_eight_threads_give_exactly_eight_thousand(known, calls):
    run = known("threads", "--calls", calls)

    assert run.rows("SELECT count(*) FROM kernels GROUP BY stream") == [(1000,)] * 8
    assert run.report["capture"]["complete"]


@pytest.mark.shares_gpu
def test_calls_name_the_streams_that_kernels_ran_on(known):
    run = known("streams")

    first, second = (each for (each,) in run.rows("SELECT stream FROM kernels ORDER BY start_ns"))
    assert run.rows(
        "SELECT name, stream FROM calls WHERE stream IS NOT NULL ORDER BY start_ns"
    ) == [
        ("cudaEventRecord", first),
        ("cudaStreamWaitEvent", second),
        ("cudaStreamSynchronize", second),
    ]
    assert run.rows("SELECT stream, name FROM streams") == [(second, "second")]


def test_ranges_before_cuda_are_kept_and_ranges_get_their_gpu_time(known):
    ranges = by_name(known("steps").report["ranges"])

    assert ranges["before CUDA"]["calls"] == 1
    assert ranges["step"]["gpu_ns"] == pytest.approx(120_000_000, rel=0.02)


@pytest.mark.parametrize(
    "window", [["--paused"], ["--range", "step", "--skip", "2", "--count", "2"]]
)
def test_a_window_keeps_what_was_launched_in_it_though_it_ran_later(known, window):
    run = known("steps", *window)

    assert run.rows("SELECT grid_x, end_ns > start_ns FROM kernels ORDER BY ALL") == [
        (3, True),
        (4, True),
    ]
    # The two steps before the window were still running, and that is no idle time.
    (account,) = run.report["accounting"]
    print(account["parts"])
    assert account["parts"]["kernels"] > 0.8 * account["wall_ns"]
    assert run.report["capture"]["complete"]
    assert run.result.stdout == "finished\n"


def test_delay_and_duration_switch_tracing_under_a_busy_program(known):
    run = known("three_seconds", "--delay", "2.5s", "--duration", "300ms")

    assert 0 < run.count("kernels") < 400
    assert run.report["capture"]["complete"]
    assert run.result.stdout == "finished\n"


@pytest.mark.shares_gpu
def test_a_deferred_start_that_never_comes_is_named(known):
    assert "never called cudaProfilerStart" in known("durations", "--paused").text


@pytest.mark.shares_gpu
def test_a_kernel_that_is_never_waited_for_is_still_recorded(known):
    assert known("no_synchronise").count("kernels WHERE end_ns IS NOT NULL") == 1


@pytest.mark.shares_gpu
def test_the_demo_runs_live(gpu, tmp_path):
    result = gpu.run([*GPUTIME, "demo"], cwd=tmp_path)

    assert result.returncode == 0
    assert "Capture complete" in result.stdout
    assert "bundled recording" not in result.stdout
