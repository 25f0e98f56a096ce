"""Times are in milliseconds, so that the replay's microseconds of latency vanish in rounding."""

import pytest

from gputime.analyses.report import ReportOptions
from gputime.analyses.what_if.changes import parse_change
from gputime.errors import GputimeError
from tests.profiles import EXPECTED, MS, SHARED, call, copy, in_ms, kernel, needs_shared
from tests.running import gputime, report_of


def launch(at, correlation):
    return call(at, at, correlation=correlation)


def project(made, *changes):
    return report_of(made.profile, ReportOptions(what_if=list(map(parse_change, changes))))[
        "what_if"
    ]


def span_ms(made, *changes):
    projection = project(made, *changes)
    return round(projection["low_ns"] / MS), round(projection["high_ns"] / MS)


HALF_HOST = in_ms(
    launch(0, 1), kernel(0, 60, "solve", 1), call(0, 60, "cudaDeviceSynchronize"),
    call(120, 150, "cudaMemcpy", 2), copy(120, 150, correlation=2),
    launch(150, 3), kernel(150, 162, "ncclKernel_AllReduce", 3), call(150, 162, "cudaDeviceSynchronize"),
)  # fmt: skip


@pytest.mark.parametrize(
    ("changes", "ms"),
    [
        (["kernels=6x"], 10 + 60 + 30 + 12),
        (["kernels=0.5x"], 120 + 60 + 30 + 12),
        (["kernel:solve=2x", "copies=3x"], 30 + 60 + 10 + 12),
        (["AllReduce=4"], 60 + 60 + 30 + 3),
        (["communication=3x"], 60 + 60 + 30 + 4),
    ],
)
def test_only_what_is_named_gets_faster_and_communication_does_not_scale(make, changes, ms):
    assert span_ms(make(HALF_HOST), *changes) == (ms, ms)


def test_a_kernels_name_means_the_same_in_every_process(make):
    def running(name, ms):
        return in_ms(launch(0, 1), kernel(0, ms, name, 1), call(0, ms, "cudaDeviceSynchronize"))

    made = make(running("scale<float>", 60), running("scale<float4>", 40))

    assert span_ms(made, "kernel:scale<float>=6x") == (40, 40)


def test_an_async_copy_that_held_the_host_frees_it_sooner(make):
    made = make(
        in_ms(
            call(0, 99.99, "cudaMemcpyAsync", 1), copy(0, 100, correlation=1),
            call(100, 100, "cudaStreamSynchronize"), launch(120, 2), kernel(120, 130, correlation=2),
        )
    )  # fmt: skip

    assert span_ms(made, "copies=10x") == (40, 40)


def test_a_host_that_may_wait_for_callbacks_gets_bounds(make):
    rows = []
    for step in range(10):  # it never has more than two kernels queued
        at = max(0, 10 * (step - 1))
        rows += [
            launch(at + 0.01 * step, step + 1),
            call(at + 0.01 * step + 0.001, at + 0.01 * step + 0.002, "cuLaunchHostFunc"),
        ]
        rows.append(kernel(10 * step, 10 * step + 10, correlation=step + 1))
    made = make(in_ms(*rows))

    assert span_ms(made, "kernels=2x") == (50, 85)
    assert "callbacks" in project(made, "kernels=2x")["assumptions"][-1]


def test_a_faster_kernel_uncovers_the_hosts_work(make):
    made = make(
        in_ms(launch(0, 1), kernel(0, 100, correlation=1), call(40, 100, "cudaDeviceSynchronize"))
    )

    assert [span_ms(made, f"kernels={factor}x")[0] for factor in (2, 10)] == [50, 40]


def test_cheaper_launches_help_a_launch_bound_loop_and_faster_kernels_do_not(make):
    rows = [
        row
        for at in range(0, 100, 10)
        for row in (
            call(at, at + 10, correlation=at + 1),
            kernel(at + 10, at + 11, correlation=at + 1),
        )
    ]
    made = make(in_ms(*rows))

    assert (span_ms(made, "kernels=100x")[0], span_ms(made, "launches=2x")[0]) == (100, 51)


def two_streams(**ids):
    """The second stream waits for the first's kernel, which here happens to end long before."""
    return in_ms(
        launch(0, 1), kernel(0, 30, "producer", 1, stream=1),
        call(0.0005, 0.0005, "cudaEventRecord", **(ids and ids | {"stream": 1})),
        launch(0, 2), kernel(0, 60, "slow", 2, stream=2),
        call(0.001, 0.001, "cudaStreamWaitEvent", **(ids and ids | {"stream": 2})),
        launch(0.002, 3), kernel(60, 70, "consumer", 3, stream=2),
        call(0.003, 70, "cudaDeviceSynchronize"),
    )  # fmt: skip


def test_an_event_holds_a_stream_back_once_it_is_on_the_critical_path(make):
    assert span_ms(make(two_streams(event=9)), "slow=6x") == (40, 40)


def test_a_source_without_dependencies_gets_bounds_and_says_so(make):
    without_events, without_calls = make(two_streams()), make(in_ms(kernel(0, 60), kernel(90, 150)))

    low, high = span_ms(without_events, "slow=6x")
    assert low <= 40 <= high
    assert span_ms(without_calls, "kernels=2x") == (90, 150)
    for made in (without_events, without_calls):
        projection = project(made, "kernels=2x")
        assert "bound" in projection["assumptions"][1]


def test_more_cores_help_only_kernels_with_the_blocks_to_use_them(make):
    def gridded(start, end, name, correlation, blocks):
        return kernel(start, end, name, correlation, grid_x=blocks, grid_y=1, grid_z=1)

    rows = in_ms(
        launch(0, 1), gridded(0, 60, "large", 1, 1000), launch(0, 2), gridded(60, 120, "medium", 2, 200),
        launch(0, 3), gridded(120, 180, "small", 3, 50), call(0, 180, "cudaDeviceSynchronize"),
    )  # fmt: skip
    made = make([*rows, ("devices", {"device": 0, "multiprocessors": 100})])

    assert span_ms(made, "cores=6x") == (10 + 30 + 60, 180)
    assert {
        each["name"]: each["speed_up"] for each in project(made, "cores=6x")["capped_kernels"]
    } == {"medium": 2, "small": 1}
    assert (
        "180 ms would become 100 ms to 180 ms"
        in gputime("report", made.path, "--what-if", "cores=6x").stdout
    )


@needs_shared
@pytest.mark.parametrize("name", [name for name, each in EXPECTED.items() if each["kernel_count"]])
def test_changing_nothing_gives_the_recorded_time_and_faster_is_never_slower(load, name):
    file = load(SHARED / name)
    same, faster = project(file, "kernels=1x"), project(file, "kernels=6x")

    assert same["low_ns"] == same["high_ns"] == same["wall_ns"]
    assert faster["wall_ns"] / 6 <= faster["low_ns"] <= faster["high_ns"] <= faster["wall_ns"]


@pytest.mark.parametrize(
    "change", ["kernels", "kernels=0x", "kernels=-1x", "kernals=2x", "cores=2x"]
)
def test_a_change_that_cannot_be_made_is_refused(make, change):
    with pytest.raises(GputimeError):
        project(make(HALF_HOST), change)
