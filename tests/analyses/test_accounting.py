import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gputime.analyses.report import ReportOptions, analyse
from gputime.model import slices
from gputime.model.arrays import rows_with
from gputime.model.intervals import Intervals
from gputime.model.selection import Selection
from gputime.sources.opening import open_profile
from tests.profiles import call, copy, kernel, span, write_profile
from tests.running import flat, report_of

END = 70
spans = st.tuples(st.integers(1, 50), st.integers(0, 15)).map(lambda each: (each[0], sum(each)))
devices = st.integers(0, 1)
rows = st.one_of(
    st.builds(
        lambda at, name, device: kernel(*at, name, device=device),
        spans,
        st.sampled_from(["k", "ncclDevKernel"]),
        devices,
    ),
    st.builds(lambda at, device: copy(*at, device=device), spans, devices),
    st.builds(
        lambda at, name: call(*at, name), spans, st.sampled_from(["cudaMalloc", "cudaLaunchKernel"])
    ),
)


def instants(intervals):
    return {
        time
        for start, end in zip(intervals.starts, intervals.ends, strict=True)
        for time in range(start, end)
    }


def by_brute_force(rows, device):
    """Looks at every nanosecond."""
    work = [(table, row) for table, row in rows if row.get("device") == device]
    first, last = min(row["start_ns"] for _, row in work), max(row["end_ns"] for _, row in work)
    has_calls = any(table == "calls" for table, _ in rows)
    parts = Counter()
    for time in range(END):
        now = {
            row.get("name", "copy") for _, row in work if row["start_ns"] <= time < row["end_ns"]
        }
        in_call = any(
            table == "calls" and row["start_ns"] <= time < row["end_ns"] for table, row in rows
        )
        tests = {
            "start_up": time < first,
            "shutdown": time >= last,
            "kernels": "k" in now,
            "communication": "ncclDevKernel" in now,
            "copies": "copy" in now,
            "idle": not has_calls,
            "idle_in_cuda_calls": in_call,
            "idle_on_host": True,
        }
        parts[next(part for part, holds in tests.items() if holds)] += 1
    return parts


@given(st.lists(spans), st.lists(spans), spans)
def test_intervals_behave_as_sets_of_instants(first, second, cut):
    one, other = Intervals.of(first), Intervals.of(second)

    assert instants(one) == {time for start, end in first for time in range(start, end)}
    assert instants(one.without(other)) == instants(one) - instants(other)
    assert one.time_in(other) == len(instants(one) & instants(other))
    assert instants(one.clipped(*cut)) == instants(one) & set(range(*cut))


@settings(max_examples=40)
@given(st.lists(rows, max_size=10), st.sampled_from([2, 1000]))
def test_the_parts_equal_a_brute_force_count_however_time_is_sliced(rows, rows_per_slice):
    rows = [kernel(20, 22), *rows]
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(slices, "ROWS_PER_SLICE", rows_per_slice),
        open_profile(write_profile(Path(folder, "p"), rows, start_ns=0, end_ns=END)) as profile,
    ):
        accounts = analyse(profile, ReportOptions()).accounting

    assert {account.device for account in accounts} == {
        row["device"] for _, row in rows if "device" in row
    }
    for account in accounts:
        assert account.wall_ns == END
        assert +Counter(account.parts) == by_brute_force(rows, account.device)


def test_waiting_is_shown_as_the_same_time_and_not_counted_twice(make):
    s = 10**8
    rows = [kernel(20 * s, 366 * s), call(19 * s + 5, 366 * s + 5, "cuEventSynchronize")]
    made = make(rows, start_ns=0, end_ns=379 * s)

    (account,) = made.report["accounting"]
    assert +Counter(account["parts"]) == {
        "start_up": 20 * s,
        "kernels": 346 * s,
        "shutdown": 13 * s,
    }
    assert "While the GPU was busy, the CPU spent 34.6 s waiting for it." in flat(
        " ".join(made.lines())
    )


def test_the_steady_state_is_apart_from_the_warm_up(make):
    starts = [0, 1000, 1300, 1400, 1500, 1600, 1700]
    rows = [span(at, at + 70, f"ProfilerStep#{at}") for at in starts] + [
        kernel(at + 10, at + 70) for at in starts
    ]
    rows += [span(at + 5, at + 30, "forward") for at in starts]

    assert make(rows).report["accounting"][0]["steady_state"] == {
        "range": "ProfilerStep",
        "steps": 7,
        "warm_up_steps": 2,
        "warm_up_ns": 1300,
        "step_ns": 100,
        "wall_ns": 400,
        "parts": {"kernels": 240, "communication": 0, "copies": 0, "idle": 160},
        "steady_steps": 4,
        **dict.fromkeys(("mean_step_ns", "median_step_ns", "min_step_ns", "max_step_ns"), 100),
        "stddev_step_ns": 0,
    }


def test_a_host_that_runs_ahead_does_not_shorten_the_step(make):
    rows = []
    for step in range(10):
        rows += [
            span(10 * step, 10 * step + 9),
            call(10 * step, 10 * step + 1, correlation=step + 1),
        ]
        rows.append(kernel(5 + 100 * step, 105 + 100 * step, correlation=step + 1))

    assert make(rows).report["accounting"][0]["steady_state"]["step_ns"] == 100


def test_a_stretch_of_time_is_accounted_for_alone(make):
    profile = make([kernel(0, 10), kernel(30, 100)]).profile
    (account,) = report_of(profile, ReportOptions(Selection(from_ns=5, to_ns=40)))["accounting"]

    assert (account["wall_ns"], +Counter(account["parts"])) == (35, {"kernels": 15, "idle": 20})


def test_with_a_window_it_covers_the_window_and_the_work_launched_in_it(record):
    run = record.python(
        """
        import time, double_cuda as cuda
        cuda.init()
        time.sleep(0.2)
        cuda.profiler_start()
        cuda.launch(ns=50_000_000)
        cuda.profiler_stop()
        cuda.synchronize()
    """,
        "--paused",
    )

    (account,) = run.report["accounting"]
    opened, closed = run.profile.row("SELECT start_ns, end_ns FROM windows")
    assert account["wall_ns"] == max(closed, run.value("SELECT end_ns FROM kernels")) - opened
    assert (account["parts"]["kernels"], account["parts"]["start_up"]) == (50_000_000, 0)


def test_a_host_that_starts_slowly_far_ahead_of_the_gpu_has_no_warm_up(make):
    rows = []
    for id, at in enumerate([1, 300, 600, 620, 640, 660, 680], 1):
        rows += (
            span(at, at + 10),
            call(at, at + 1, correlation=id),
            kernel(10_000 * id - 9998, 10_000 * id, "k", id),
        )

    steady = make(rows).report["accounting"][0]["steady_state"]
    assert (steady["warm_up_steps"], steady["step_ns"]) == (0, 10_000)


def test_a_selection_that_leaves_nothing_out_changes_nothing(make):
    made = make([kernel(20, 30), kernel(50, 60)], start_ns=0, end_ns=100)
    selected = report_of(made.profile, ReportOptions(Selection(from_ns=0, to_ns=1000)))

    assert selected["accounting"] == made.report["accounting"]


@given(st.lists(st.integers(-3, 12)), st.lists(st.integers(-6, 15)), st.sampled_from([1, 1000]))
def test_a_key_is_found_in_its_first_row_whether_keys_are_dense_or_not(keys, wanted, spacing):
    arrays = (np.array(each, np.int64) * spacing for each in (keys, wanted))

    assert rows_with(*arrays).tolist() == [
        keys.index(each) if each in keys else -1 for each in wanted
    ]
