import statistics
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gputime.analyses.report import ReportOptions, analyse
from gputime.errors import GputimeError
from gputime.model import slices
from gputime.model.selection import Selection
from gputime.sources.opening import open_profile
from tests.profiles import call, copy, kernel, span, write_profile
from tests.running import by_name, report_of

TWO_STEPS = [
    span(0, 10, "step"),
    span(1, 5, "forward"),
    call(2, 3, correlation=1),
    kernel(20, 30, "gemm<float>", correlation=1),
    call(6, 7, "cudaMemcpyAsync", correlation=2),
    copy(30, 32, correlation=2),
    call(11, 12, correlation=3),
    kernel(40, 140, "reduce", correlation=3, device=1),
    span(13, 19, "step"),
    call(14, 15, correlation=1 << 20),
    kernel(150, 1150, "gemm<half>", correlation=1 << 20),
]


@settings(max_examples=15)
@given(st.lists(st.integers(0, 20), min_size=2, max_size=12))
def test_statistics_equal_pythons(durations):
    with tempfile.TemporaryDirectory() as folder:
        path = write_profile(Path(folder, "p"), [kernel(5, 5 + each) for each in durations])
        with open_profile(path) as profile:
            (row,) = analyse(profile, ReportOptions()).gpu

    assert (row.total_ns, row.min_ns, row.max_ns) == (
        sum(durations),
        min(durations),
        max(durations),
    )
    assert (row.mean_ns, row.median_ns) == (
        int(statistics.mean(durations)),
        int(statistics.median(durations)),
    )
    assert row.stddev_ns == pytest.approx(statistics.stdev(durations), abs=0.51)


@pytest.mark.parametrize("rows_per_slice", [1, 1000])
def test_ranges_get_the_gpu_time_that_they_launched(make, monkeypatch, rows_per_slice):
    monkeypatch.setattr(slices, "ROWS_PER_SLICE", rows_per_slice)

    gpu_ns = {row["name"]: row["gpu_ns"] for row in make(TWO_STEPS).report["ranges"]}
    assert gpu_ns == {"step": 10 + 2 + 1000, "forward": 10}


def test_pytorchs_backward_thread_works_for_the_main_thread(make):
    backward = [
        call(2, 3, correlation=1, thread=5),
        ("threads", {"thread": 5, "system_name": "pt_autograd_0"}),
    ]
    rows = [span(0, 10), span(0, 10, "loading", thread=6), kernel(20, 30, correlation=1), *backward]

    assert {row["name"]: row["gpu_ns"] for row in make(rows).report["ranges"]} == {
        "step": 10,
        "loading": 0,
    }


def test_what_was_not_measured_is_null_and_not_zero(make):
    report = make([span(0, 10), copy(0, 5, size=None)]).report

    assert report["ranges"][0]["gpu_ns"] is None
    assert (report["gpu"][0]["bytes"], report["gpu"][0]["bytes_per_s"]) == (None, None)


@pytest.mark.parametrize(
    ("selection", "names", "calls"),
    [
        (Selection(kernel="GEMM"), {"gemm<float>", "gemm<half>"}, 2),
        (Selection(range="step"), {"gemm<float>", "gemm<half>", "memcpy HtoD"}, 3),
        (Selection(range="forw", kernel="gemm"), {"gemm<float>"}, 1),
        (Selection(device=1), {"reduce"}, 4),
        (Selection(from_ns=31, to_ns=41), {"memcpy HtoD", "reduce"}, 0),
    ],
)
def test_filters_narrow_the_tables_and_not_the_verdict(make, selection, names, calls):
    report = report_of(make(TWO_STEPS).profile, ReportOptions(selection))

    assert set(by_name(report["gpu"])) == names
    assert sum(row["calls"] for row in report["calls"]) == calls
    assert report["capture"]["complete"]


@pytest.mark.parametrize(
    "selection",
    [
        Selection(kernel="elementwise<AddFunctor> #2"),
        Selection(kernel="elem…<AddFun…> [128]"),
        Selection(range="CCCL:cub::Sort"),
        Selection(range="jit_step"),
    ],
)
def test_a_name_as_the_report_shows_it_is_a_filter(make, selection):
    wanted = "void at::elementwise_kernel<128, at::AddFunctor<float> >(int)"
    rows = [
        span(0, 5, "cub::Sort", domain="CCCL"),
        span(0, 5, "XlaModule:#hlo_module=jit_step,program_id=1#", domain="TSL"),
        span(6, 9, "XlaCompile:#module=jit_step#", domain="TSL"),
        *(call(1, 2, correlation=1), kernel(10, 20, wanted, 1)),
        *(call(7, 8, correlation=2), kernel(20, 30, wanted.replace("elem", "unrolled_elem"), 2)),
    ]

    assert list(by_name(report_of(make(rows).profile, ReportOptions(selection))["gpu"])) == [wanted]


def test_a_process_is_picked_by_number_or_pid(make):
    profile = make([kernel(0, 1, "first")], [kernel(0, 1, "second")]).profile

    for wanted in (1, 101):
        assert set(
            by_name(report_of(profile, ReportOptions(Selection(process=wanted)))["gpu"])
        ) == {"second"}


@pytest.mark.parametrize(
    "selection",
    [
        Selection(kernel="x' OR true --"),
        Selection(range="%"),
        Selection(device=5),
        Selection(process=9),
    ],
)
def test_a_filter_that_matches_nothing_says_so(make, selection):
    with pytest.raises(GputimeError, match=r"No |no "):
        report_of(make(TWO_STEPS).profile, ReportOptions(selection))


def test_pytorchs_numbered_operators_share_a_row(make):
    rows = [
        span(0, 5, "aten::to, op_id = 7"),
        span(6, 9, "aten::to, seq = 1, op_id = 8"),
        call(7, 8, correlation=1),
    ]
    (row,) = make([*rows, kernel(10, 30, correlation=1)]).report["ranges"]

    assert (row["name"], row["calls"], row["gpu_ns"]) == ("aten::to", 2, 20)
