"""The critical path and what-if, against a simulator that runs each random program again."""

import random
from collections import Counter

import pytest

from gputime.analyses.critical_path import totals
from gputime.analyses.what_if.changes import parse_change
from gputime.model import dependencies
from tests.profiles import EXPECTED, MS, RECORDINGS, SHARED, call, copy, in_ms, kernel, needs_shared
from tests.running import flat, gputime

CALL_NS, LATENCY_NS, HANDOVER_NS = 4_000, 2_000, 1_000
WORK = {"kernels": "solve", "communication": "ncclDevKernel_AllReduce", "copies": None}
CALLS = {
    "record": "cudaEventRecord", "wait": "cudaStreamWaitEvent", "event": "cudaEventSynchronize",
    "stream": "cudaStreamSynchronize", "device": "cudaDeviceSynchronize",
}  # fmt: skip


def random_program(seed):
    """Each operation is what it does, a stream, an event and a time."""
    chance = random.Random(seed)
    kinds = [*WORK] * 5 + ["cpu", "record", "wait"] * 3 + ["event", "stream", "device"]
    middle = [
        (
            chance.choice(kinds),
            chance.randint(1, 3),
            chance.randint(1, 2),
            chance.randint(MS, 90 * MS),
        )
        for _ in range(40)
    ]
    ends = ("kernels", 1, 0, MS), ("device", 0, 0, 0)
    return [ends[0], ("record", 1, 1, 0), ("record", 1, 2, 0), *middle, ends[1], ends[0]]


def simulate(program):
    """Returns the rows, and the time from the start of the first work to the end of the last."""
    rows, now, free, events = [], 0, Counter(), {}
    for id, (what, stream, event, ns) in enumerate(program):
        end = now + (ns if what == "cpu" else CALL_NS)
        if what in WORK:
            start = max(end + LATENCY_NS, free[stream] + HANDOVER_NS)
            free[stream] = start + ns
            place = {"correlation": id, "stream": stream}
            rows += (
                [call(now, end, correlation=id), kernel(start, start + ns, WORK[what], **place)]
                if WORK[what]
                else [call(now, end, "cudaMemcpyAsync", id), copy(start, start + ns, **place)]
            )
        elif what == "record":
            events[event] = free[stream]
        elif what == "wait":
            free[stream] = max(free[stream], events[event])
        elif what != "cpu":
            awaited = {
                "event": events[event] if event else 0,
                "stream": free[stream],
                "device": max(free.values()),
            }
            end = max(now, awaited[what]) + CALL_NS
        if what in CALLS:
            stream = stream if what in ("record", "wait", "stream") else None
            event = event if what in ("record", "wait", "event") else None
            rows.append(call(now, end, CALLS[what], stream=stream, event=event))
        now = end
    return rows, max(free.values()) - CALL_NS - LATENCY_NS


def path_of(run, **options):
    return run.with_options(critical_path=True, **options).report["critical_path"]


@pytest.mark.parametrize("seed", range(25))
def test_the_path_holds_exactly_what_shortens_the_run_when_it_is_shortened(make, monkeypatch, seed):
    program = random_program(seed)
    rows, whole_ns = simulate(program)
    critical = Counter()
    for place, (what, *ids, ns) in enumerate(program):
        if simulate([*program[:place], (what, *ids, ns - 1), *program[place + 1 :]])[1] < whole_ns:
            critical[what] += ns
    monkeypatch.setattr(dependencies, "_KEPT_NODES", seed % 2 * 1000)

    parts = path_of(make(rows), whole_run=True)["parts"]

    assert {part: parts[part] for part in WORK} == {part: critical[part] for part in WORK}
    assert parts["cpu"] == pytest.approx(critical["cpu"], abs=len(program) * CALL_NS)
    assert (sum(parts.values()), parts["unexplained"]) == (whole_ns, 0)


@pytest.mark.parametrize("seed", range(25, 40))
def test_what_if_gives_the_time_of_running_the_faster_program(make, monkeypatch, seed):
    program, target = random_program(seed), [*WORK][seed % 3]
    faster = [(*each[:3], each[3] // 4 if each[0] == target else each[3]) for each in program]
    rows, whole_ns = simulate(program)
    monkeypatch.setattr(dependencies, "_KEPT_NODES", seed % 2 * 1000)

    projected = make(rows).with_options(what_if=[parse_change(f"{target}=4x")]).report["what_if"]

    saved_ns = projected["wall_ns"] - projected["projected_ns"]
    assert saved_ns == pytest.approx(whole_ns - simulate(faster)[1], abs=0.1 * MS)


def test_a_thread_that_only_watches_the_gpu_is_not_on_the_path(make):
    rows = in_ms(
        call(0, 0, correlation=1), kernel(0, 50, correlation=1, stream=2),
        call(1, 50, "cudaStreamSynchronize", thread=2, stream=2),
        call(60, 60, correlation=2), kernel(60, 70, correlation=2),
    )  # fmt: skip

    parts = path_of(make(rows))["parts"]

    assert (parts["cpu"], parts["kernels"]) == (60 * MS, 10 * MS)


def test_a_delay_that_nothing_explains_is_not_called_launching(make):
    rows = in_ms(
        call(0, 0, correlation=1), kernel(0, 5, correlation=1),
        call(1, 1, correlation=2), kernel(30, 35, correlation=2),
    )  # fmt: skip

    assert "waiting for something that was not recorded 25.0 ms" in flat(
        gputime("report", make(rows).path, "--critical-path").stdout
    )


@pytest.mark.parametrize(
    ("name", "part"),
    [("planted_graph", "kernels"), ("planted_flax", "kernels"), ("stall_decoding", "cpu")],
)
def test_a_real_steps_path_adds_up_to_the_step_wherever_it_is_cut(load, monkeypatch, name, part):
    run = load(RECORDINGS / f"{name}.zip")
    path, step_ns = path_of(run), run.report["step"]["mean_ns"]
    monkeypatch.setattr(
        totals, "slice_edges", lambda _, start, end: range(start, end, step_ns // 3)[1:]
    )

    assert sum(path["parts"].values()) == pytest.approx(step_ns, abs=6)
    assert path["parts"][part] > 0.7 * step_ns
    assert sum(each["gpu_ns"] for each in path["breakdown"]["rows"]) == pytest.approx(
        step_ns, rel=0.01
    )
    assert path_of(run)["parts"] == pytest.approx(path["parts"], abs=0.01 * step_ns)


@needs_shared
@pytest.mark.parametrize("name", [name for name, each in EXPECTED.items() if each["kernel_count"]])
def test_the_kernels_on_the_path_take_no_longer_than_all_kernels(load, name):
    run = load(SHARED / name)
    if not run.count("calls"):
        assert "needs both CUDA calls" in flat(
            gputime("report", run.path, "--critical-path").stderr
        )
        return

    parts = path_of(run, whole_run=True)["parts"]

    assert (
        0
        < parts["kernels"] + parts["communication"]
        <= run.value("SELECT sum(end_ns - start_ns) FROM gpu_work")
    )
