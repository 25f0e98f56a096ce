"""Each rule on a loop with its flaw, and on the loop without. Times are in microseconds."""

import subprocess

import pytest

from gputime.cuda.occupancy import Multiprocessor, occupancy
from tests.building import TESTS, build, cxx_flags
from tests.profiles import call, copy, in_ms, kernel, span
from tests.running import flat

GPU = "devices", {
    "device": 0, "multiprocessors": 100, "compute_major": 9, "compute_minor": 0, "warps_per_sm": 64,
    "blocks_per_sm": 32, "registers_per_sm": 65536, "shared_bytes_per_sm": 233472,
}  # fmt: skip
PINNED = {"source_memory": "pinned"}
PAGEABLE = {"source_memory": "pageable"}
MB = 10**6


def loop(period, *rows, times=200):
    """The rows again and again, each time later and with new correlation ids."""
    repeated = [GPU]
    for turn in range(times):
        for table, row in rows:
            moved = {key: (row[key] + turn * period) * 1000 for key in ("start_ns", "end_ns")}
            linked = (
                {"correlation": row["correlation"] + 10 * turn} if row.get("correlation") else {}
            )
            repeated.append((table, row | moved | linked))
    return repeated


def shaped(name="mine", blocks=10_000, threads=256, registers=32, shared=0, stream=7):
    sizes = {
        "grid_x": blocks,
        "block_x": threads,
        "registers": registers,
        "static_shared_bytes": shared,
    }
    return kernel(0, 100, name, stream=stream, grid_y=1, grid_z=1, block_y=1, block_z=1, **sizes)


def launched(at, start, end):
    return call(at, at + 5, correlation=1), kernel(start, end, correlation=1)


CASES = {
    "launch_bound": (loop(30, *launched(0, 6, 10)), 199 * 26),
    "needless_sync": (
        loop(60, *launched(0, 6, 50), call(5, 55, "cudaDeviceSynchronize")),
        199 * 16,
    ),
    "allocation_in_loop": (loop(300, *launched(0, 6, 100), call(5, 292, "cudaFree")), 199 * 193),
    "idle_gaps": (loop(5000, *launched(0, 6, 1006)), 199 * 3995),
    "pageable_copies": (loop(100, copy(0, 100, MB, **PAGEABLE)), 200 * 50),
    "small_copies": (
        loop(10, call(0, 9, "cudaMemcpy", 1), copy(5, 7, 1024, correlation=1)),
        200 * 2 + 199 * 8,
    ),
    "copies_not_overlapped": (loop(100, copy(0, 40, MB, **PINNED), kernel(40, 100)), 200 * 40),
    "small_grid": (loop(100, shaped(blocks=10)), 200 * 90),
    "low_occupancy": (loop(100, shaped(registers=255)), 200 * 37.5),
    "module_loading": (
        [*loop(100, kernel(0, 100)), call(-5 * 10**8, 0, "cuModuleLoadData")],
        500_000,
    ),
}
HEALTHY = {
    "queued ahead": loop(100, *launched(-1000, 0, 99)),
    "overlapped copies": loop(100, copy(0, 40, MB, stream=8, **PINNED), kernel(0, 100)),
    "a vendor's small grid": loop(
        100, shaped("void cutlass::Kernel2<gemm>(Params)", blocks=10, registers=255)
    ),
    "small grids side by side": loop(
        100, *(shaped(blocks=25, stream=stream) for stream in range(4))
    ),
    "one slow call": [
        *loop(100, kernel(0, 100)),
        call(2 * 10**7, 10**9, "cudaStreamCreate"),
        kernel(10**9, 10**9 + 5),
    ],
    "an expected error": [*loop(100, kernel(0, 100)), call(5, 6, "cudaEventQuery", result=600)],
    "one long pause in the warm-up": [copy(-(10**9), -(10**9) + 5), *loop(100, kernel(0, 100))],
}


@pytest.mark.parametrize("id", CASES)
def test_a_flaw_is_the_only_finding_and_has_its_stake(make, id):
    rows, at_stake_us = CASES[id]
    made = make(rows)

    assert {key: each["at_stake_ns"] for key, each in made.whole_run.findings.items()} == {
        id: at_stake_us * 1000
    }
    # The last of the 200 steps is not counted.
    ((key, finding),) = made.findings.items()
    assert (key, finding["steps"]) == (id, None if id == "module_loading" else 199)
    assert finding["at_stake_ns"] == pytest.approx(at_stake_us * 1000, rel=0.006)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_has_none(make, name):
    assert make(HEALTHY[name]).findings == {}


def test_failures_come_first_and_the_text_shows_three(make):
    rows = loop(
        6000, copy(0, 1000, MB, **PAGEABLE), kernel(1000, 2000), span(2100, 5900, "load batch")
    )
    made = make([*rows, call(1, 2, "cudaHostAlloc", result=2)])

    assert list(made.findings) == [
        "failed_call",
        "idle_gaps",
        "copies_not_overlapped",
        "pageable_copies",
    ]
    assert "in range 'load batch'" in made.findings["idle_gaps"]["message"]
    assert "Step after fix  What to fix (3 of 4)" in made.lines()
    assert "At stake  What to fix (3 of 4)" in made.whole_run.lines()


@pytest.mark.parametrize(("seconds", "stakes"), [(5, {"compilation": 4_995_000_000}), (1, {})])
def test_xlas_compiling_is_not_taken_for_a_slow_loader(make, seconds, stakes):
    end = seconds * 10**9
    tuning = loop(seconds * 20_000, *launched(0, 6, 106), times=50)
    steps = [kernel(end + 100_000 * step, end + 100_000 * (step + 1)) for step in range(99)]
    made = make([*tuning, span(0, end, "XlaCompile:#module=jit_step#", domain="TSL"), *steps])

    assert {key: each["at_stake_ns"] for key, each in made.findings.items()} == stakes
    assert not any("XlaCompile" in line for line in made.lines())
    assert "s for XLA to compile" in " ".join(made.whole_run.lines())
    assert "XLA compiled for" in flat(" ".join(made.lines()))


def test_the_bar_and_the_finding_agree_on_compiling_before_the_first_kernel(make):
    second = 10**9
    made = make([
        call(0, 5, "cudaMalloc"),
        span(0, 3 * second, "XlaCompile:#module=jit_step#", domain="TSL"), kernel(3 * second, 4 * second),
        span(4 * second, 5 * second, "XlaCompile:#module=jit_sum#", domain="TSL"), kernel(5 * second, 6 * second),
    ])  # fmt: skip
    finding = made.findings["compilation"]

    assert "The GPU waited 4.00 s for XLA to compile." in " ".join(made.lines())
    assert finding["at_stake_ns"] == 4 * second
    assert finding["message"].endswith("compiled jit_step, and did 1 quicker compilation.")


@pytest.mark.parametrize("shapes", [1, 5])
def test_padding_is_advised_only_for_a_function_that_compiled_again(make, shapes):
    compiling = [
        span(at * 10**10, at * 10**10 + 9 * 10**9, "XlaCompile:#module=jit_step#", domain="TSL")
        for at in range(shapes)
    ]
    finding = make([*compiling, kernel(shapes * 10**10, shapes * 10**10 + 9)]).findings[
        "compilation"
    ]

    assert finding["message"].endswith("jit_step 5 times." if shapes > 1 else "jit_step.")
    assert ("pad" in finding["fix"]) == (shapes > 1)


def test_xlas_ranges_read_as_the_users_functions(make):
    step = span(0, 3000, "XlaModule:#prefix=a,hlo_module=jit_step,program_id=7#", domain="TSL")
    trial = span(3000, 3500, "XlaModule:#hlo_module=gemm_fusion#", domain="TSL")
    tried = call(3100, 3105, correlation=2), kernel(3106, 3110, correlation=2)
    made = make(loop(4000, step, *launched(2900, 2906, 2910), trial, *tried))
    text = "\n".join(made.lines() + made.whole_run.lines())

    assert "jit_step  compiled by XLA" in text
    assert "XlaModule" not in text
    assert made.findings["idle_gaps"]["evidence"]["range"] is None
    assert len(made.report["ranges"]) == 2


def test_two_compilations_of_one_function_are_told_apart(make):
    def run(at, program):
        name = f"XlaModule:#hlo_module=jit_step,program_id={program}#"
        work = call(at + 1, at + 5, correlation=program), kernel(at + 6, at + 50, "k", program)
        return [span(at, at + 100, name, domain="TSL"), *work]

    rows = [line for line in make(run(0, 1) + run(200, 2)).lines() if "jit_step" in line]

    assert [row.partition("jit_step  ")[2] for row in rows] == [
        "compiled by XLA",
        "compiled again by XLA",
    ]


def test_xlas_own_pinned_scraps_are_not_the_users_allocations(make):
    rows = loop(300, *launched(0, 6, 100), call(5, 292, "cuMemFreeHost"))

    assert list(make(rows).findings) == ["allocation_in_loop"]
    assert make([*rows, span(0, 5, "XlaModule", domain="TSL")]).findings == {}


def test_host_work_between_small_copies_is_not_blamed_on_them(make):
    rows = loop(400, call(0, 9, "cudaMemcpy", 1), copy(5, 7, 1024, correlation=1))

    assert {key: each["at_stake_ns"] for key, each in make(rows).findings.items()} == {
        "idle_gaps": 199 * 391_000
    }


def test_gaps_too_many_to_keep_are_still_counted(make, monkeypatch):
    monkeypatch.setattr("gputime.analyses.time.long_gaps._KEPT", 30)
    finding = make(CASES["idle_gaps"][0]).findings["idle_gaps"]

    assert (finding["evidence"]["gaps"], finding["at_stake_ns"]) == (199, 199 * 3995_000)


@pytest.mark.parametrize(("stalled_us", "fires"), [(200, False), (800, True)])
def test_a_short_kernel_that_is_mostly_page_faults_is_found(make, stalled_us, fires):
    fault = {"name": "GPU page fault", "device": 0, "faults": 9, "address": 4096}
    waiting = "page_faults", fault | {"start_ns": 0, "end_ns": stalled_us * 1000}
    made = make([kernel(0, (stalled_us + 10) * 1000), waiting, copy(10**8, 10**8 + 5)])

    assert ("page_faults" in made.findings) == fires


def test_a_starved_loop_names_the_lines_around_its_gaps(record):
    run = record.python("""
        import time, double_cuda as cuda
        for _ in range(10):
            time.sleep(0.02)
            cuda.launch("forward", ns=1_000_000)
            cuda.launch("update", ns=1_000_000)
    """)

    top = run.report["findings"][0]
    lines = top["evidence"]["line_before"], top["place"], top["evidence"]["line_after"]
    assert lines == ("program.py:6", "program.py:4", "program.py:5")


@pytest.mark.parametrize(
    ("last_ms", "words"), [(2, "10 times, 2.00 ms each,"), (500, "10 times, for up to 500 ms,")]
)
def test_a_mean_is_given_only_for_gaps_of_like_length(make, last_ms, words):
    starts = [*range(0, 30, 3), 28 + last_ms]
    made = make(in_ms(*(kernel(start, start + 1) for start in starts)))

    assert words in made.whole_run.findings["idle_gaps"]["message"]


def test_gaps_beside_a_frameworks_own_thread_get_the_nearest_line(make):
    line = "frames", {"stack": 1, "file": "/home/train.py", "line": 20, "function": "main"}
    upload = call(0, 9, "cudaMemcpyAsync", 1, thread=2), copy(5, 100, MB, correlation=1)
    step = call(50, 55, "cudaLaunchKernel", 2, stack=1), kernel(100, 200, correlation=2)
    download = call(60, 65, "cudaMemcpyAsync", 3, thread=2), copy(200, 202, 4, correlation=3)
    finding = make([line, *loop(4000, *upload, *step, *download)]).findings["idle_gaps"]

    assert "between launches at train.py:20" in finding["message"]
    assert finding["evidence"]["gaps"] == 199


@pytest.mark.parametrize(
    ("stacks", "words"),
    [
        ((1, 1, 1), "at a.py:1, "),
        ((1,) * 9 + (2,), "(nearly all at a.py:1), "),
        ((1, 2, 2), "at a.py:2 and a.py:1, "),
        ((3, 3, 1, 2), "at a.py:3 and elsewhere"),
        ((1, None, None), "at a.py:1 and elsewhere"),
    ],
)
def test_a_count_is_put_on_one_line_only_if_it_all_happens_there(make, stacks, words):
    lines = [("frames", {"stack": line, "file": "/home/a.py", "line": line}) for line in (1, 2, 3)]
    rows = []
    for turn, stack in enumerate(stacks, 1):
        at = 50 * (turn - 1)
        rows += [call(at, at + 5, correlation=turn), kernel(at + 6, at + 30, correlation=turn)]
        rows.append(call(at + 6, at + 35, "cudaDeviceSynchronize", stack=stack))
    finding = make([*lines, *loop(50 * len(stacks), *rows)]).findings["needless_sync"]

    assert words in finding["message"]


def test_occupancy_equals_nvidias_calculator_on_every_generation():
    calculator = build("occupancy", [TESTS / "programs/occupancy.cpp"], *cxx_flags())
    cases = [
        list(map(int, line.split())) for line in subprocess.check_output([calculator]).splitlines()
    ]

    assert len(cases) > 5000
    for major, minor, warps, shared_per_sm, threads, registers, shared, carveout, blocks in cases:
        sm = Multiprocessor((major, minor), warps, 65536, shared_per_sm)
        ours = occupancy(sm, threads, registers, shared, None if carveout < 0 else carveout)
        assert ours.blocks == blocks, (major, minor, threads, registers, shared, carveout)


def test_threads_that_allocate_at_once_are_not_counted_twice(make):
    frees = [call(5, 290, "cudaFree", thread=thread) for thread in range(4)]

    assert (
        make(loop(300, kernel(0, 100), *frees)).findings["allocation_in_loop"]["at_stake_ns"]
        == 199 * 190_000
    )


def test_pinning_may_also_save_the_staging_before_a_pageable_copy(make):
    """These are the times of a step on an H200, which took 3,445 µs once its buffer was pinned."""
    copying = call(0, 2440, "cudaMemcpy", 1), copy(200, 2430, 16 * MB, correlation=1, **PAGEABLE)
    rows = loop(
        5484, *copying, call(2441, 2450, "cudaLaunchKernel", 2), kernel(2460, 5470, correlation=2)
    )

    low, high = make(rows).findings["pageable_copies"]["step_after_fix_ns"]
    assert low < 3_445_000 < high < 5_484_000
