"""What was launched outside a recording window is unknown, and must not be taken for nothing."""

import pytest

from gputime.analyses.report import ReportOptions
from gputime.analyses.what_if.changes import parse_change
from gputime.errors import GputimeError
from gputime.model import slices
from gputime.model.selection import Selection
from tests.profiles import MS, call, copy, in_ms, kernel, span
from tests.running import gputime, report_of


def window(start, end):
    return "windows", {"start_ns": start, "end_ns": end}


def each_step(rows_at, count=6, period=100):
    return in_ms(*(row for step in range(count) for row in rows_at(10 + period * step, step + 1)))


def busy_and_idle_ms(made):
    (account,) = made.report["accounting"]
    busy = account["parts"]["kernels"] + account["parts"]["copies"]
    return round(busy / MS), round((account["wall_ns"] - busy) / MS)


def behind_a_launch(at, id):
    return window(at, at + 1), call(at, at, correlation=id), kernel(at + 50, at + 60, "k", id)


def behind_a_copy(at, id):
    blocking = call(at, at + 60, "cudaMemcpy", id)
    return window(at, at + 60), blocking, copy(at + 50, at + 60, correlation=id)


def behind_a_wait(at, id):
    wait = call(at, at + 50, "cudaDeviceSynchronize")
    work = call(at + 50, at + 50, correlation=id), kernel(at + 50, at + 60, "k", id)
    return window(at, at + 60), wait, *work


def with_no_calls(at, id):
    return window(at, at + 1), kernel(at + 50, at + 60, "k", id)


@pytest.mark.parametrize("rows_at", [behind_a_launch, behind_a_copy, behind_a_wait, with_no_calls])
def test_waiting_for_unrecorded_work_is_not_idle_time(make, rows_at):
    made = make(each_step(rows_at))

    assert busy_and_idle_ms(made) == (60, 0)
    assert made.findings == {}


def test_a_host_far_ahead_of_the_gpu_has_only_its_kernels_in_the_accounting(make):
    def rows_at(at, id):
        queued = kernel(200 + 20 * id, 220 + 20 * id, "k", id)
        return window(at, at + 0.5), call(at, at, correlation=id), queued

    assert busy_and_idle_ms(make(each_step(rows_at, 3, period=1))) == (60, 0)


def test_windows_are_the_same_when_read_a_slice_at_a_time(make, monkeypatch):
    monkeypatch.setattr(slices, "ROWS_PER_SLICE", 1)

    def rows_at(at, id):
        first, second = 2 * id, 2 * id + 1
        sooner = call(at, at, correlation=second), kernel(at + 40, at + 50, "k", second, stream=8)
        return *behind_a_launch(at, first), *sooner, kernel(at + 60, at + 65)

    assert busy_and_idle_ms(make(each_step(rows_at))) == (150, 0)


def test_loading_data_at_the_start_of_a_window_is_still_found(make):
    def rows_at(at, id):
        work = call(at + 50, at + 50, correlation=id), kernel(at + 50, at + 60, "k", id)
        return window(at, at + 60), *work

    made = make(each_step(rows_at))

    assert busy_and_idle_ms(made) == (60, 300)
    assert list(made.findings) == ["idle_gaps"]


def project(made, **selection):
    options = ReportOptions(Selection(**selection), what_if=[parse_change("kernels=2x")])
    return round(report_of(made.profile, options)["what_if"]["projected_ns"] / MS)


@pytest.mark.parametrize(("open_ms", "projected_ms"), [(1, 30), (8, 48), (40, 240)])
def test_what_if_shortens_each_window_down_to_the_hosts_own_time(make, open_ms, projected_ms):
    def rows_at(at, id):
        return window(at, at + open_ms), call(at, at, correlation=id), kernel(at, at + 10, "k", id)

    assert project(make(each_step(rows_at))) == projected_ms


def test_what_if_refuses_a_time_with_no_window(make):
    with pytest.raises(GputimeError, match="Nothing was recorded"):
        project(make(each_step(behind_a_launch)), from_ns=80 * MS, to_ns=90 * MS)


def test_the_pause_between_windows_is_no_part_of_a_step(make):
    rows = [window(10, 50), window(500, 530)]
    for id, at in enumerate([10, 20, 30, 40, 500, 510, 520], 1):
        rows += span(at, at + 10), call(at, at, correlation=id), kernel(at, at + 9, "k", id)

    assert make(in_ms(*rows)).report["accounting"][0]["steady_state"]["step_ns"] == 10 * MS


def test_memory_that_may_have_been_freed_between_windows_does_not_pile_up(make):
    def event(name, at, address, size):
        row = {"name": name, "start_ns": at, "address": address, "bytes": size}
        return "memory_events", row | {"memory": "device", "device": 0}

    def rows_at(at, id):
        return window(at, at + 50), event("allocate", at + 1, id, 1000)

    seen_throughout = in_ms(event("allocate", 12, 99, 5), event("free", 520, 99, 5))
    made = make(each_step(rows_at) + seen_throughout)

    assert made.report["memory"][0]["peak_bytes"] == 1005
    assert "Peak of the memory allocated in a window" in " ".join(made.lines())


@pytest.mark.parametrize(("to", "name"), [("chrome", "out.json"), ("nvprof", "out.nvvp")])
def test_an_export_keeps_its_windows_and_its_verdict(make, load, tmp_path, to, name):
    lost = in_ms(call(10.5, 10.6, correlation=99))
    made = make(each_step(behind_a_launch) + lost)
    gputime("export", made.path, "--to", to, "-o", tmp_path / name)

    back = load(tmp_path / name)
    assert (busy_and_idle_ms(back), back.findings) == ((60, 0), {})
    assert (
        back.problems["source_incomplete"]["message"] == made.problems["missing_kernels"]["message"]
    )
