"""Launches that were replayed for counters have no times, and no reader may take that for zero."""

import json

import pytest

from gputime.analyses.report import ReportOptions
from gputime.analyses.what_if.changes import parse_change
from gputime.errors import GputimeError
from gputime.model.selection import Selection
from gputime.reports.diff import diff
from tests.profiles import MS, call, kernel
from tests.running import by_name, flat, gputime, report_of


def steps(ms, count=8, replayed=0, with_calls=True, with_durations=True):
    """One launch every 10 ms."""
    rows = []
    for step in range(count):
        at, correlation = 10 * MS * step, step + 1
        if with_calls:
            rows.append(call(at, at + 1, correlation=correlation))
        if step >= replayed:
            rows.append(kernel(at + 2, at + 2 + ms * MS, correlation=correlation))
            continue
        rows.append(kernel(None, None, correlation=correlation, distorted=True))
        name = "duration" if with_durations else "ipc"
        rows.append(("metrics", {"correlation": correlation, "name": name, "value": ms * MS}))
    return rows


@pytest.mark.parametrize(("replayed", "with_durations"), [(3, True), (8, True), (3, False)])
def test_a_diff_counts_them(make, replayed, with_durations):
    plain = make(steps(4))
    same, slower = (make(steps(ms, 8, replayed, True, with_durations)) for ms in (4, 6))

    assert diff(same.profile, plain.profile).change_percent == 0
    assert diff(plain.profile, slower.profile).change_percent == 50
    gate = gputime("diff", plain.path, slower.path, "--fail-above", 5)
    assert gate.returncode == 1
    assert f"8 launches, {replayed} with estimated times" in flat(gate.stdout)


def test_a_kernel_that_never_ended_does_not_make_the_others_look_faster(make):
    cut_short = make([*steps(4, 7), kernel(None, None, correlation=8)])

    (change,) = diff(make(steps(4)).profile, cut_short.profile).kernels
    assert change.status == "unchanged"


@pytest.mark.parametrize(
    ("from_ms", "to_ms", "kernels", "measured"),
    [(None, 1000, 8, 3), (15, None, 6, 1), (None, 15, 2, 2), (30, None, 5, 0)],
)
def test_a_stretch_of_time_has_those_launched_in_it(make, from_ms, to_ms, kernels, measured):
    selection = Selection(from_ns=from_ms and from_ms * MS, to_ns=to_ms and to_ms * MS)
    report = report_of(make(steps(4, replayed=3)).profile, ReportOptions(selection))

    assert report["counters"]["plan"].startswith(f"{measured} of {kernels} kernels")


def test_with_no_calls_they_follow_the_set_up_and_the_kernel_before_them(make):
    set_up = "overheads", {"name": "counters", "start_ns": 0, "end_ns": 5 * MS}
    late = kernel(None, None, "late", 9, distorted=True)
    made = make([*steps(4, replayed=3, with_calls=False), set_up, late])

    def calls(**chosen):
        rows = report_of(made.profile, ReportOptions(Selection(**chosen)))["gpu"]
        return {each["name"]: each["calls"] for each in rows}

    assert calls(to_ns=4 * MS) == {}
    assert calls(to_ns=20 * MS) == {"k": 3}
    assert calls(from_ns=65 * MS) == {"k": 1, "late": 1}
    assert calls(from_ns=65 * MS, kernel="late") == {"late": 1}


def test_cutting_a_stretch_out_does_not_move_or_shorten_them(make, tmp_path):
    made = make(steps(4, replayed=3, with_durations=False))
    gputime(
        "export",
        made.path,
        "--to",
        "chrome",
        "--from",
        "11ms",
        "--until",
        "25ms",
        "-o",
        tmp_path / "o",
    )

    events = json.loads((tmp_path / "o").read_text())["traceEvents"]
    drawn = [(each["ts"], each["dur"]) for each in events if each.get("cat") == "kernel"]
    assert drawn == [(10_000, 4000), (20_000, 4000)]


@pytest.mark.parametrize("ms", [float("nan"), 1e13, -1])
def test_a_time_that_is_not_known_passes_no_gate(make, ms):
    plain, unknown = make(steps(4)), make(steps(ms, replayed=8))

    gate = gputime("diff", plain.path, unknown.path, "--fail-above", 5)
    assert gate.returncode == 2
    assert "lacks 8 launches whose time is not known" in flat(gate.stdout)
    assert "faster" not in gate.stdout


@pytest.mark.parametrize("replayed", [3, 8])
def test_what_if_speeds_them_up_too(make, replayed):
    made = make(steps(4, replayed=replayed))

    def project(change):
        return report_of(made.profile, ReportOptions(what_if=[parse_change(change)]))["what_if"]

    same, faster = project("kernels=1x"), project("kernels=2x")
    assert same["projected_ns"] == same["wall_ns"]
    last_timed = 1 if replayed < 8 else 0  # the host waits for no other
    assert faster["wall_ns"] - faster["projected_ns"] == (replayed + last_timed) * 2 * MS
    assert "replayed" in faster["assumptions"][-1]
    with pytest.raises(GputimeError, match="without --metrics"):
        project("launches=2x")


@pytest.mark.parametrize(("to", "name"), [("chrome", "out.json"), ("nvprof", "out.nvvp")])
def test_other_formats_get_their_measured_durations(make, load, tmp_path, to, name):
    made = make(steps(4, replayed=3))
    assert gputime("export", made.path, "--to", to, "-o", tmp_path / name).returncode == 0

    back = load(tmp_path / name)
    assert by_name(back.report["gpu"])["k"]["total_ns"] == 32 * MS
    assert "missing_kernels" not in back.problems


def test_a_rank_with_counters_makes_no_straggler_of_the_others(make):
    ranks = [make(steps(4, replayed=3 - 3 * rank), rank=rank).path for rank in range(2)]

    result = gputime("report", *ranks, "--ranks", "--format", "json")
    found = json.loads(result.stdout)["ranks"]
    assert (found["straggler"], found["with_counters"]) == (None, [0])
    assert found["kernels"][0]["min_ns"] == found["kernels"][0]["max_ns"] == 32 * MS
    assert "record without --metrics" in flat(gputime("report", *ranks, "--ranks").stdout)
