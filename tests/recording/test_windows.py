import os
import signal

import pytest

from tests.running import by_name, wait_for

STEPS = """
    import nvtx, double_cuda as cuda
    for step in range(6):
        with nvtx.annotate("step"), nvtx.annotate(f"inner {step}"):
            cuda.launch(f"in_{step}", ns=2_000_000)
        cuda.launch("between")
    cuda.synchronize()
    print("finished")
"""
PROFILER_CALLS = """
    import double_cuda as cuda
    for name in ("first", "second"):
        cuda.launch("outside")
        cuda.profiler_start()
        cuda.launch(name)
        cuda.profiler_stop()
    cuda.launch("outside")
    cuda.synchronize()
"""


@pytest.fixture(params=["130001", "26"], ids=["CUPTI 13.0", "CUPTI 12.8"])
def each_cupti(request, record):
    """The older one goes on tracing kernels between windows, which must not show in the profile."""
    record.environment["DOUBLE_CUPTI_VERSION"] = request.param


@pytest.mark.usefixtures("each_cupti")
def test_paused_records_between_profiler_start_and_stop(record):
    run = record.python(PROFILER_CALLS, "--paused")

    assert set(by_name(run.report["gpu"])) == {"first", "second"}
    assert (run.count("calls"), run.count("windows")) == (2, 2)
    assert run.report["capture"]["complete"]


def test_without_paused_everything_is_recorded_and_the_flag_is_suggested(record):
    run = record.python(PROFILER_CALLS)

    assert run.count("kernels") == 5
    assert "Add --paused" in run.text


def test_a_window_of_another_kind_is_not_called_the_whole_run(record):
    run = record.python(PROFILER_CALLS, "--range", "absent")

    assert run.count("kernels") == 0
    assert "profiler_start_ignored" not in run.notes


@pytest.mark.usefixtures("each_cupti")
def test_a_range_window_keeps_what_those_ranges_launched_and_the_program_runs_on(record):
    run = record.python(STEPS, "--range", "step", "--skip", "2", "--count", "3")

    assert set(by_name(run.report["gpu"])) == {"in_2", "in_3", "in_4"}
    assert set(by_name(run.report["ranges"])) == {"step", "inner 2", "inner 3", "inner 4"}
    assert by_name(run.report["ranges"])["step"]["gpu_ns"] == 6_000_000
    assert run.result.stdout == "finished\n"
    assert run.report["capture"]["complete"]


@pytest.mark.usefixtures("each_cupti")
def test_delay_and_duration_cut_out_a_stretch_of_time(record):
    source = """
        import time, double_cuda as cuda
        end = time.monotonic() + 2.5
        while time.monotonic() < end:
            cuda.launch()
            time.sleep(0.001)
        print("finished")
    """
    run = record.python(source, "--delay", "1s", "--duration", "500ms")

    ((opened, closed),) = run.rows("SELECT start_ns, end_ns FROM windows")
    first, last = run.profile.row("SELECT min(start_ns), max(start_ns) FROM calls")
    launched = run.profile.invocations[0].start_ns
    assert launched + 10**9 <= opened <= first < last <= closed
    assert closed >= launched + 15 * 10**8
    assert run.result.stdout == "finished\n"
    assert run.report["capture"]["complete"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--paused"], "never called cudaProfilerStart"),
        (["--range", "stpe"], "no NVTX range is named 'stpe'"),
        (["--range", "step", "--skip", "6"], "'step' ran 6 times, and --skip is 6"),
        (["--delay", "1h"], "within the --delay"),
        (["--duration", "1us"], "--duration was over before"),
    ],
)
def test_a_window_that_never_opens_says_why(record, options, cause):
    run = record.python(STEPS, *options)

    assert cause in run.problems["window_never_opened"]["message"]
    assert run.count("kernels") == 0


# A second thread is inside a call from before the first window closes until `release` is set.
OUTLASTING_CALL = """
    import sys, threading, nvtx, double_cuda as cuda
    def window(name):
        cuda.profiler_start(); cuda.launch(name); cuda.profiler_stop()
    def finish_call():
        cuda.release_held_call(); other.join()
    cuda.profiler_start()
    other = threading.Thread(target=cuda.hold_call, args=["{call}"])
    other.start()
    cuda.wait_for_held_call()
    window("first")
    {then}
"""


@pytest.mark.parametrize(
    ("call", "then", "options"),
    [
        ("cudaDeviceSynchronize", "finish_call()", ()),
        ("cudaDeviceSynchronize", "finish_call(); cuda.profiler_start()", ()),
        ("cudaMemcpy", "cuda.profiler_start(); finish_call(); window('second')", ()),
        (
            "cudaMalloc",
            "window('second'); cuda.profiler_start(); finish_call()",
            ("--calls", "all"),
        ),
        ("cudaLaunchKernel", "finish_call()", ()),
        ("cuGraphInstantiateWithFlags", "finish_call()", ()),  # a feature keeps its callback on
    ],
)
def test_a_call_in_progress_ends_with_its_window(record, call, then, options):
    run = record.python(OUTLASTING_CALL.format(call=call, then=then), "--paused", *options)

    held = f"SELECT end_ns, error FROM calls WHERE name = '{call}' AND thread <> (SELECT pid FROM processes)"
    assert run.rows(held) == [(run.value("SELECT min(end_ns) FROM windows"), None)]
    assert run.count("calls WHERE end_ns IS NULL") == 0
    assert run.problems == {}


def test_a_call_that_never_returns_ends_with_its_window_in_a_killed_program(record):
    source = OUTLASTING_CALL.format(call="cudaMalloc", then="cuda.profiler_start(); input()")
    launcher, path = record.start(record.script(source), "--paused")
    ended = "calls WHERE name = 'cudaMalloc' AND end_ns NOT NULL"
    wait_for(lambda: path.exists() and record.open(path).count(ended))
    os.killpg(launcher.pid, signal.SIGKILL)
    launcher.wait()

    run = record.open(path)
    assert run.rows("SELECT end_ns FROM calls WHERE name = 'cudaMalloc'") == [
        (run.value("SELECT min(end_ns) FROM windows"),)
    ]


def test_a_range_in_progress_ends_with_the_last_window_that_it_overlaps(record):
    source = """
        import nvtx, double_cuda as cuda
        cuda.profiler_start()
        nvtx.push_range("never ended")
        started = nvtx.start_range("both windows")
        with nvtx.annotate("first window"):
            cuda.launch(ns=1000)
            cuda.profiler_stop()
        cuda.profiler_start()
        cuda.launch(ns=20_000)
        cuda.profiler_stop()
        nvtx.end_range(started)
        cuda.synchronize()
    """
    run = record.python(source, "--paused")

    first, second = run.value("SELECT list(end_ns ORDER BY end_ns) FROM windows")
    assert run.rows("SELECT name, end_ns FROM ranges ORDER BY name") == [
        ("both windows", second),
        ("first window", first),
        ("never ended", second),
    ]
    gpu_ns = {name: row["gpu_ns"] for name, row in by_name(run.report["ranges"]).items()}
    assert gpu_ns == {"both windows": 21_000, "first window": 1000, "never ended": 21_000}


@pytest.mark.parametrize("calls", ["default", "none"])
@pytest.mark.usefixtures("each_cupti")
def test_replays_after_a_window_leave_its_last_ones_times_alone(record, calls):
    source = """
        import double_cuda as cuda
        graphs = [cuda.graph_of(3, ns=2_000_000) for _ in range(2)]
        for step in range(8):
            (cuda.profiler_start if step in (1, 5) else cuda.profiler_stop)()
            for graph in graphs:
                graph.replay()
            cuda.launch(f"step_{step}")
        cuda.synchronize()
    """
    run = record.python(source, "--paused", *["--calls", "none"] * (calls == "none"))

    assert run.rows("SELECT name, end_ns - start_ns, count(*) FROM kernels GROUP BY ALL ORDER BY 1") == [
        ("node", 2_000_000, 12), ("step_1", 1000, 1), ("step_5", 1000, 1)
    ]  # fmt: skip
    assert run.problems == {}


@pytest.mark.usefixtures("each_cupti")
def test_a_window_that_closes_during_a_call_leaves_later_calls_their_own_ids(record):
    source = """
        import double_cuda as cuda
        for _ in range(12):
            cuda.launch(ns=70_000_000)
            cuda.synchronize()
    """
    run = record.python(source, "--every", "300ms", "--duration", "200ms")

    assert run.value("SELECT count(DISTINCT correlation) FROM calls") == run.count("calls") > 8
    assert run.problems == {}


@pytest.mark.parametrize("version", ["18", "26", "130000", "130001"])
def test_kernels_are_never_switched_off_where_that_could_harm_the_program(record, version):
    variables = {"DOUBLE_CUPTI_VERSION": version, "DOUBLE_SAYS_WHEN_IT_STALLS": "1"}
    run = record.python(PROFILER_CALLS, "--paused", env=variables)

    assert "The real CUPTI would" not in run.text
    assert set(by_name(run.report["gpu"])) == {"first", "second"}
    assert ("launches stay slower" in run.text) == (version != "130001")


@pytest.mark.usefixtures("each_cupti")
@pytest.mark.parametrize("calls", ["default", "none"])
def test_work_belongs_to_the_window_of_its_launch_however_late_it_runs(record, calls):
    source = """
        import nvtx, double_cuda as cuda
        cuda.launch("outside", ns=300_000_000)
        for _ in range(300):
            with nvtx.annotate("step"):
                cuda.launch("inside", ns=100_000)
            cuda.launch("outside", ns=100_000)
        cuda.synchronize()
    """
    run = record.python(source, "--range", "step", "--calls", calls)

    assert run.rows("SELECT name, count(*) FROM kernels GROUP BY ALL") == [("inside", 300)]
    assert run.problems == {}


@pytest.mark.usefixtures("each_cupti")
def test_threads_that_open_windows_at_once_lose_no_kernel(record):
    source = """
        import threading, nvtx, double_cuda as cuda
        def steps(stream):
            for _ in range(2000):
                with nvtx.annotate("step"):
                    cuda.launch("inside", stream=stream)
        threads = [threading.Thread(target=steps, args=[20 + each]) for each in range(4)]
        cuda.init()
        [each.start() for each in threads], [each.join() for each in threads]
        cuda.launch("outside")
        cuda.synchronize()
    """
    run = record.python(source, "--range", "step")

    assert run.rows("SELECT name, count(*) FROM kernels GROUP BY ALL") == [("inside", 8000)]
    assert run.problems == {}


@pytest.mark.usefixtures("each_cupti")
def test_a_duration_without_calls_keeps_only_its_own_kernels(record):
    source = """
        import time, double_cuda as cuda
        cuda.launch("early")
        time.sleep(2.2)
        cuda.launch("late")
        cuda.synchronize()
    """
    run = record.python(source, "--duration", "2s", "--calls", "none")

    assert run.rows("SELECT name FROM kernels") == [("early",)]


def test_a_program_that_dies_inside_its_window_is_not_told_to_lengthen_it(record):
    source = "import os, time, double_cuda as cuda; cuda.init(); time.sleep(0.5); os._exit(3)"
    run = record.python(source, "--duration", "1h", status=3)

    assert run.problems and "window_never_opened" not in run.problems


def test_a_window_inside_a_capture_misses_no_kernels(record):
    source = """
        import double_cuda as cuda
        with cuda.Graph():
            cuda.profiler_start(); cuda.launch("captured"); cuda.profiler_stop()
        cuda.profiler_start()
        cuda.launch("run")
        cuda.synchronize()
    """
    run = record.python(source, "--paused")

    assert run.rows("SELECT expects_work FROM calls WHERE kind = 'launch' ORDER BY start_ns") == [
        (False,),
        (None,),
    ]
    assert (run.problems, run.report["capture"]["launches"]) == ({}, 1)


@pytest.mark.parametrize("recorded", ["start", "end"])
def test_a_capture_that_a_window_cuts_hides_no_loss_in_other_windows(record, recorded):
    source = f"""
        import double_cuda as cuda
        def lose_one():
            cuda.profiler_start()
            cuda.misbehave("lose kernels", 1); cuda.launch("lost"); cuda.launch("kept")
            cuda.profiler_stop()
        lose_one()
        if {recorded == "start"}:
            cuda.profiler_start()
        with cuda.Graph():
            cuda.launch("captured")
            (cuda.profiler_stop if {recorded == "start"} else cuda.profiler_start)()
            cuda.launch("captured")
        cuda.profiler_stop()
        lose_one()
        cuda.synchronize()
    """
    run = record.python(source, "--paused")

    assert "2 of 4 launches have no kernel record" in run.text


@pytest.mark.usefixtures("each_cupti")
def test_work_without_times_is_a_loss_only_if_a_window_launched_it(record):
    source = """
        import double_cuda as cuda
        for switch in (cuda.profiler_start, cuda.profiler_stop):
            switch()
            cuda.misbehave("cut off a memset", 1)
    """
    run = record.python(source, "--paused")

    assert run.count("memsets") == 1
    assert run.problems["untimed"]["message"].startswith("1 record came")
