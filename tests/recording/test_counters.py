"""The double's counters are described in tests/double/counters.cpp."""

import pytest

from gputime.analyses.report import ReportOptions
from gputime.analyses.what_if.changes import Change
from tests.profiles import kernel
from tests.running import by_name, flat, gputime, report_of

ALLOWED = {"DOUBLE_COUNTERS": "1"}
LOOP = """
    import double_cuda as cuda
    for step in range(300):
        cuda.launch("_Z5scalePf", blocks=step + 1, threads=2)
        cuda.launch("shift", blocks=10, threads=1)
    cuda.synchronize()
"""
BOUNDS = """
    import double_cuda as cuda
    for step in range(8):
        for name in ("stream", "math", "waits"):
            cuda.launch(name, 9_000_000 * (step >= 3) + 1000)
        cuda.synchronize()
"""


@pytest.fixture
def measure(record):
    return lambda source, *options, env=None, **more: record.python(
        source, *options, env=ALLOWED | (env or {}), **more
    )


def values(run, metric, kernel):
    return [
        value
        for (value,) in run.rows(f"""
            SELECT value FROM metrics JOIN kernels USING (process, correlation)
            WHERE metrics.name = '{metric}' AND contains(kernels.name, '{kernel}') ORDER BY correlation""")
    ]


def test_one_pass_measures_every_launch_and_keeps_its_times(measure):
    run = measure(LOOP, "--metrics", "dram__bytes_read,achieved_occupancy")

    assert values(run, "dram__bytes_read.sum", "scale") == [2 * step for step in range(1, 301)]
    assert by_name(run.report["counters"]["kernels"])["shift"]["metrics"]["achieved_occupancy"][
        "mean"
    ] == pytest.approx(0.2)
    assert "600 of 600 kernels measured, in one pass with no replay." in run.text
    assert "301 B 2 B 600 B dram__bytes_read.sum" in run.text
    assert by_name(run.report["gpu"])["shift"]["total_ns"] == 300_000
    assert run.report["capture"]["complete"]
    assert len(run.lines()) <= 45


def test_launches_are_chosen_by_name_and_number(measure):
    run = measure(
        LOOP,
        "--metrics",
        "dram_read_bytes",
        "--metrics-kernel",
        "SCALE(float*",
        "--metrics-launches",
        "5-7",
    )

    assert values(run, "dram_read_bytes", "") == [10, 12, 14]


def test_replay_takes_the_first_few_of_each_shape_and_leaves_their_times_out(measure):
    run = measure(BOUNDS, "--metrics", "roofline")

    assert run.rows(
        "SELECT count(*), count(end_ns) FROM kernels GROUP BY distorted ORDER BY distorted"
    ) == [(15, 15), (9, 0)]
    assert (
        "9 of 24 kernels measured, by replaying the first 3 of each kernel and shape 3 times."
        in run.text
    )
    account = run.report["accounting"][0]
    assert account["parts"]["kernels"] == 15 * 9_001_000
    assert sum(account["parts"].values()) == account["wall_ns"]
    assert run.report["capture"]["complete"]
    assert run.count("metrics WHERE name LIKE '%tensor%'") == 0  # which this chip lacks

    every = measure(BOUNDS, "--metrics", "roofline", "--metrics-launches", "all")
    assert every.count("kernels WHERE distorted") == 24
    assert {each["total_ns"] for each in every.report["gpu"] + every.report["source_lines"]} == {
        None
    }


def test_the_roofline_judges_each_kernel_and_what_if_speeds_up_only_what_it_would(measure):
    run = measure(BOUNDS, "--metrics", "roofline")

    rooflines = {each["name"]: each["roofline"] for each in run.report["counters"]["kernels"]}
    assert {name: (each["bound"], each["share_of_peak"]) for name, each in rooflines.items()} == {
        "stream": ("memory", 0.9),
        "math": ("compute", 0.8),
        "waits": ("latency", 0.2),
    }
    # Each thread has an add, a multiply and an FMA in three precisions, but so few halves are no arithmetic.
    assert rooflines["math"]["flops_per_byte"] == 8
    for words in (
        "stream limited by DRAM bandwidth",
        "math limited by FP32",
        "waits no part of the GPU is busy",
    ):
        assert words in run.text
    # Five launches of 9 ms each. Six times the compute is 6x for math; stream gains 2x from the DRAM.
    for change, saved_ms in (
        (Change("compute", 6), 37.5),
        (Change("bandwidth", 2), 22.5),
        (Change("bandwidth", 9), 35),
    ):
        what_if = report_of(run.profile, ReportOptions(what_if=[change]))["what_if"]
        assert (what_if["wall_ns"] - what_if["projected_ns"]) / 1e6 == pytest.approx(
            saved_ms, abs=1
        )


def test_the_default_report_names_the_main_stall_and_leaves_out_the_minor_ones(make):
    stalls = {"stall_memory_dependency": 91, "stall_sync": 8.9, "stall_texture": 0.1}
    readings = [
        ("metrics", {"name": name, "correlation": 1, "value": value})
        for name, value in stalls.items()
    ]
    text = flat(" ".join(make([kernel(0, 1000, correlation=1), *readings]).lines()))

    assert (
        "k mostly waiting for memory" in text
        and "stall_sync" in text
        and "stall_texture" not in text
    )


def test_what_if_asks_for_the_roofline_where_it_is_missing(record):
    result = gputime("report", record.python(LOOP).path, "--what-if", "compute=2x")

    assert (result.returncode, "--metrics roofline" in result.stderr) == (2, True)


def test_kernels_that_talk_to_other_ranks_graphs_and_failed_launches_are_left_alone(measure):
    run = measure(
        """
        import double_cuda as cuda
        for step in range(2):
            cuda.launch("own", blocks=1, threads=3)
            cuda.launch("_Z23ncclDevKernel_AllReducev")
            cuda.launch("own", blocks=1, threads=4)
            cuda.graph_of(3).replay()
            cuda.launch("own", blocks=1, threads=5)
            cuda.launch("own", threads=4096)
            cuda.call("cudaStreamBeginCapture", "cuStreamBeginCapture")
            cuda.launch("own", ns=0)
            cuda.call("cudaStreamEndCapture", "cuStreamEndCapture")
        """,
        "--metrics", "dram_read_bytes",
    )  # fmt: skip

    assert values(run, "dram_read_bytes", "") == [3, 4, 5] * 2
    assert run.report["capture"]["complete"]


def test_threads_each_get_their_own_values(measure):
    run = measure(
        """
        import double_cuda as cuda, threading
        cuda.init()
        def work(number):
            for _ in range(500):
                cuda.launch("k", blocks=number, threads=1)
        for number in range(1, 5):
            threading.Thread(target=work, args=[number]).start()
        """,
        "--metrics", "dram_read_bytes",
    )  # fmt: skip

    assert (
        run.count(
            "metrics JOIN kernels USING (correlation) WHERE metrics.name = 'dram_read_bytes' AND value = grid_x"
        )
        == 2000
    )


def test_a_window_limits_what_is_measured(measure):
    source = """
        import double_cuda as cuda
        for size in range(1, 5):
            cuda.profiler_stop() if size % 2 else cuda.profiler_start()
            cuda.launch(blocks=size, threads=1)
    """
    run = measure(source, "--paused", "--metrics", "dram_read_bytes")

    assert values(run, "dram_read_bytes", "") == [2, 4]


def test_a_rerun_measures_every_launch_without_replay(measure):
    run = measure(LOOP + "    print('ran')", "--metrics", "stalls,dram_read_bytes", "--rerun")

    assert run.result.stdout == "ran\n" * 3
    assert values(run, "dram_read_bytes", "shift") == [10] * 300
    assert values(run, "stall_sync", "shift") == [40] * 300
    assert "600 of 600 kernels measured, over 3 runs of the program." in run.text
    assert (run.count("processes"), run.count("kernels WHERE end_ns NOT NULL")) == (1, 600)


def test_counters_that_patch_code_are_only_ever_replayed(measure):
    run = measure(LOOP, "--metrics", "flop_count_sp")
    refused = measure(LOOP, "--metrics", "flop_count_sp", "--rerun", status=125)

    assert values(run, "flop_count_sp", "shift") == [40] * 3
    assert "by replaying the first 3" in run.text
    assert "Only a replay of the kernel can measure flop_count_sp." in refused.text
    assert (
        "can measure roofline."
        in measure(LOOP, "--metrics", "roofline", "--rerun", status=125).text
    )


def test_a_rerun_that_goes_differently_reports_no_mixed_values(measure):
    source = "import double_cuda as cuda, os\ncuda.launch(blocks=os.getpid())"
    run = measure(source, "--metrics", "stalls", "--rerun")

    assert run.count("metrics") == 0
    assert "same kernels each time" in run.problems["unmatched_counters"]["fix"]


RANGES = """
    import double_cuda as cuda, nvtx
    with nvtx.annotate("both"):
        with nvtx.annotate("small"):
            for _ in range(5):
                cuda.launch("stream", 1000, blocks=1, threads=100)
        with nvtx.annotate("large"):
            cuda.launch("math", 15000, blocks=9, threads=100)
"""


@pytest.mark.parametrize(("options", "estimated"), [([], 0), (["--metrics", "memory,stalls"], 2)])
def test_each_range_gets_its_own_sums_and_a_mean_weighted_by_time(measure, options, estimated):
    run = measure(RANGES, "--metrics-by", "range", *options)

    assert [
        (
            each["name"],
            each["kernels"],
            each["estimated"],
            *(each["metrics"][name]["value"] for name in ("dram_read_bytes", "dram_busy")),
        )
        for each in run.report["counters"]["ranges"]
    ] == [
        ("both", 6, estimated, 1400, 30),
        ("large", 1, 0, 900, 10),
        ("small", 5, estimated, 500, 90),
    ]
    assert "1.40 kB dram_read_bytes" in run.text


@pytest.mark.parametrize(
    ("env", "problem", "words"),
    [
        ({}, "counters_forbidden", "NVreg_RestrictProfilingToAdminUsers=0"),
        (ALLOWED | {"DOUBLE_COUNTERS_BUSY": "1"}, "counters_failed", "DCGM"),
    ],
)
def test_without_counters_the_trace_is_whole_and_the_fix_is_given(record, env, problem, words):
    run = record.python(LOOP, "--metrics", "achieved_occupancy", env=env)

    assert list(run.problems) == [problem]
    assert words in run.problems[problem]["fix"]
    assert (run.count("kernels WHERE end_ns NOT NULL"), run.report["counters"]) == (600, None)


def test_a_filter_that_matches_nothing_is_named(measure):
    assert (
        "nothing_measured"
        in measure(LOOP, "--metrics", "ipc", "--metrics-kernel", "other").problems
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--metrics", "acheived_occupancy"], "Did you mean achieved_occupancy"),
        (["--metrics", "dram__bytes_raed.sum"], "on DOUBLE. Did you mean dram__bytes_read?"),
        (["--metrics", "dram__bytes_read.summ"], "Did you mean dram__bytes_read.sum"),
        (["--metrics", "gld_requested_throughput"], "has no equivalent"),
        (["--metrics", "tensor_precision_fu_utilization"], "DOUBLE lacks the counters"),
        (["--metrics", "ipc", "--metrics-launches", "3-1"], "counts from 1"),
        (["--metrics", "ipc", "--sample-gpu"], "same hardware"),
        (["--rerun"], "--metrics LIST"),
    ],
)
def test_a_mistake_is_refused_before_the_program_starts(measure, options, words):
    run = measure("print('ran')", *options, status=125)

    assert words in run.text
    assert (run.result.stdout, run.path.exists()) == ("", False)


BUSY = "import double_cuda as cuda\ncuda.launch(ns=400_000_000)\ncuda.synchronize()"


@pytest.mark.parametrize("env", [{}, {"DOUBLE_GPU_CLOCK": "1"}])
def test_samples_lie_beside_the_trace_on_its_clock(measure, env):
    run = measure(BUSY, "--sample-gpu", env=env)

    during = run.count(
        "samples s, kernels k WHERE s.name = 'sm_active' AND s.start_ns BETWEEN k.start_ns AND k.end_ns"
    )
    assert 300 < during <= 401
    means = {each["name"]: each["mean"] for each in run.report["samples"]}
    assert means == pytest.approx(
        {
            "sm_active": 20,
            "dram_read": 1000,
            "dram_write": 1000,
            "sm_clock": 1500,
            "memory_clock": 1500,
            "power": 250.5,
        }
        | {"throttled_by_power": 100, "throttled_by_heat": 0}
    )
    assert "20.0% 20.0% 20.0% ▂▂▂" in run.text
    assert None not in by_name(run.report["samples"])["power"]["over_time"]
    assert "throttled_by_heat" not in run.text
    assert run.report["capture"]["complete"]


@pytest.mark.parametrize("waits_inside", [True, False])
@pytest.mark.parametrize("ms", [20, 300])
def test_a_windows_samples_are_those_of_its_kernels(measure, ms, waits_inside):
    source = f"""
        import double_cuda as cuda, nvtx, time
        for step in range(3):
            with nvtx.annotate("step"):
                cuda.launch(ns={ms} * 10**6)
                if {waits_inside}:
                    cuda.synchronize()
            cuda.synchronize()
        time.sleep(0.2)
    """
    run = measure(source, "--sample-gpu", "--range", "step", "--skip", 1, "--count", 1)

    assert run.count(
        "samples s, kernels k WHERE s.name = 'sm_active' AND s.start_ns BETWEEN k.start_ns AND k.end_ns"
    ) == pytest.approx(ms, abs=1)
    assert {"sm_active", "power"} <= by_name(run.report["samples"]).keys()


def test_nothing_is_sampled_before_a_window_opens(measure):
    assert measure(BUSY, "--sample-gpu", "--paused").count("samples") == 0


def test_clocks_and_power_are_sampled_where_counters_are_forbidden(record):
    run = record.python(BUSY, "--sample-gpu")

    assert list(run.problems) == ["counters_forbidden"]
    assert {"power", "sm_clock"} <= {each["name"] for each in run.report["samples"]}
    assert "sm_active" not in flat(gputime("report", run.path, "--rows", 0).stdout)


def test_kernel_counters_and_gauges_run_together(measure):
    run = measure(LOOP, "--metrics", "ipc", env={"GPUTIME_SAMPLE_GPU": "1"})

    assert run.count("metrics WHERE name = 'ipc'") == run.count("kernels") == 600
    assert run.rows("SELECT DISTINCT value FROM samples WHERE name = 'power'") == [(250.5,)]
    assert run.problems == {}
