import pytest

from tests.running import by_name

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


def test_a_range_window_keeps_what_those_ranges_launched_and_the_program_runs_on(record):
    run = record.python(STEPS, "--range", "step", "--skip", "2", "--count", "3")

    assert set(by_name(run.report["gpu"])) == {"in_2", "in_3", "in_4"}
    assert set(by_name(run.report["ranges"])) == {"step", "inner 2", "inner 3", "inner 4"}
    assert by_name(run.report["ranges"])["step"]["gpu_ns"] == 6_000_000
    assert run.result.stdout == "finished\n"
    assert run.report["capture"]["complete"]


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
    launched = run.profile.launches[0].start_ns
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
