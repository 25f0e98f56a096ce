"""--kernel-lines, with real machine code. The double gives the samples that a GPU might take of it."""

import csv
from functools import cache

import pytest

from gputime.sass.listing import disassemble
from tests.kernel_flaws import ARGUMENTS, BLOCK, FLAWS, GRID, SOURCE, cubin, flawed_line
from tests.running import flat, gputime

SAMPLES = 3000  # of a launch of 2 ms on the double's 100 multiprocessors


@cache
def stalls_of(kernel):
    """Every instruction takes its turn, and those that use a slow result wait for it."""
    weights, pending, code = [], {}, disassemble(cubin(), kernel).code
    for place, each in enumerate(code):
        weights += [(place, "selected", 1)] * (each.opcode != "NOP")
        for unit in {pending.pop(name) for name in each.reads if name in pending}:
            is_far = unit in ("global", "local", "atomic")
            weights.append(
                (place, "long_scoreboard" if is_far else "short_scoreboard", 20 if is_far else 8)
            )
        pending |= dict.fromkeys(
            each.writes if each.unit not in (None, "constant", "warp") else (), each.unit
        )
        if each.unit == "atomic" or each.opcode == "STS":
            weights.append(
                (place, "lg_throttle", 60) if each.unit == "atomic" else (place, "mio_throttle", 4)
            )
    if kernel.startswith("columns"):  # its loop is not unrolled
        line = flawed_line(kernel.removesuffix("_mended"))
        weights = [
            (at, why, n * (30 if code[at].lines[0][1] in (line, line + 1) else 1))
            for at, why, n in weights
        ]
    if kernel.startswith("strided"):
        weights = [(at, why, n * (5 if why == "long_scoreboard" else 1)) for at, why, n in weights]
    total = sum(each[2] for each in weights)
    return [
        (16 * place, reason, round(SAMPLES * weight / total)) for place, reason, weight in weights
    ]


def program(*kernels, lines=True, launches=10, then="", before=""):
    return f"""
        import os, pathlib, time, double_cuda as cuda
        module = pathlib.Path({str(cubin(lines=lines))!r}).read_bytes()
        cuda.load_module(module)
        def run(kernel, stalls):
            for _ in range({launches}):
                cuda.launch_with(kernel, 2_000_000, {GRID}, {BLOCK}, {ARGUMENTS})
            for offset, reason, count in stalls:
                cuda.sample(module, kernel, offset, reason, count * {launches})
        {before}
        for each in {[(each, stalls_of(each)) for each in kernels]}:
            run(*each)
        cuda.synchronize()
        {then}
    """


def samples_of(kernel):
    return 10 * sum(count for *_, count in stalls_of(kernel))


@pytest.mark.parametrize("kernel", FLAWS)
def test_each_flaw_is_found_at_its_line_and_not_in_its_mended_form(record, kernel):
    run = record.python(program(kernel), "--kernel-lines")

    finding = run.findings[FLAWS[kernel]]
    assert finding["place"] == f"kernel_flaws.cu:{flawed_line(kernel)}"
    assert set(run.findings) & set(FLAWS.values()) == {FLAWS[kernel]}
    assert (run.problems, run.notes) == ({}, {})
    assert not record.python(program(f"{kernel}_mended"), "--kernel-lines").findings.keys() & set(
        FLAWS.values()
    )


def test_the_report_has_the_line_that_loads_and_not_the_one_that_waits(record):
    run = record.python(program("strided", "one_sum"), "--kernel-lines")

    line = flawed_line("strided")
    assert run.rows(
        "SELECT DISTINCT line, stalled_line, unit, excess FROM kernel_lines "
        "WHERE name = 'strided' AND reason = 'long_scoreboard'"
    ) == [(line, line + 1, "global", 8)]
    assert run.value("SELECT sum(samples) FROM kernel_lines WHERE name = 'strided'") == samples_of(
        "strided"
    )
    assert run.rows("SELECT DISTINCT file, line FROM kernel_lines WHERE unit = 'atomic'") == [
        (str(SOURCE), flawed_line("one_sum"))
    ]
    assert f"waiting for global memory kernel_flaws.cu:{line} const float value" in run.text
    chosen = gputime("report", run.path, "--kernel", "one_sum").stdout
    assert "threads of a block share each address" in flat(chosen)
    only = gputime("report", run.path, "--kernel", "strided", "--format", "csv").stdout.splitlines()
    rows = [each for each in csv.DictReader(only) if each["section"] == "kernel_lines"]
    assert {each["name"] for each in rows} == {"strided"} and rows[0]["line"] == str(line)
    gputime("export", run.path, "--to", "gputime", "-o", copy := record.folder / "copy.zip")
    assert record.open(copy).report["kernel_lines"] == run.report["kernel_lines"]


def test_with_no_line_information_the_reasons_are_for_the_whole_kernel(record):
    run = record.python(program("strided", lines=False), "--kernel-lines")

    (kernel,) = run.report["kernel_lines"]
    assert (kernel["lines"], kernel["reasons"][0]["reason"]) == ([], "waiting for global memory")
    assert "build it with -lineinfo" in run.text
    assert "uncoalesced_access" not in run.findings


def test_a_local_array_shows_in_the_table_of_kernels_without_any_option(record):
    run = record.python(program("window", "window_mended"))

    assert dict(run.rows("SELECT DISTINCT name, local_bytes FROM kernels")) == {
        "window": 128,
        "window_mended": 0,
    }
    assert run.report["kernel_lines"] == []


def test_a_kernel_does_not_get_the_local_array_of_another_with_its_name(record):
    smaller = r"re.sub(rb'(?s)(\x04\x12\x08\0....)\x80', rb'\1@', module)"
    run = record.python(program("window", before=f"import re; cuda.load_module({smaller})"))

    assert run.rows("SELECT DISTINCT local_bytes FROM kernels") == [(0,)]


@pytest.mark.parametrize(
    ("environment", "note", "words"),
    [
        ({"DOUBLE_PC": "forbidden"}, "no_pc_sampling", "ERR_NVGPUCTRPERM"),
        ({"DOUBLE_DRIVER_CUDA": "13010"}, "no_pc_sampling", "driver 590"),
        ({"DOUBLE_CUPTI_VERSION": "21"}, "no_pc_sampling", "CUPTI 12.4"),
        ({"DOUBLE_PC": "drops"}, "pc_samples_missing", "dropped some"),
        ({"DOUBLE_PC": "full"}, "pc_samples_missing", "missing for strided"),
        ({"DOUBLE_PC": "behind"}, "pc_samples_missing", "missing for strided"),
    ],
)
def test_trouble_with_sampling_gives_a_note_and_leaves_the_trace_whole(
    record, environment, note, words
):
    run = record.python(program("strided"), "--kernel-lines", env=environment)

    assert words in run.notes[note]["message"]
    assert (run.problems, run.count("kernels")) == ({}, 10)


@pytest.mark.parametrize(
    ("then", "environment", "status"),
    [
        ("", {"DOUBLE_PC": "slow"}, 0),
        ("cuda.unload_module()", {}, 0),
        ("time.sleep(2); os.kill(os.getpid(), 9)", {}, -9),
    ],
    ids=["decoded at the exit", "unloaded", "killed"],
)
def test_no_sample_is_lost(record, then, environment, status):
    run = record.python(
        program("strided", then=then), "--kernel-lines", env=environment, status=status
    )

    assert run.value("SELECT sum(samples) FROM kernel_lines WHERE line NOT NULL") == samples_of(
        "strided"
    )


def test_samples_outside_the_recording_window_are_left_out(record):
    earlier = "run('one_sum', [(0, 'wait', 500)]); cuda.synchronize(); time.sleep(2); cuda.profiler_start()"
    run = record.python(program("strided", before=earlier), "--kernel-lines", "--paused")

    assert run.rows("SELECT DISTINCT name FROM kernel_lines") == [("strided",)]


def test_a_module_that_is_damaged_anywhere_does_no_harm(record):
    damage = "[cuda.load_module(module[:at] + b'\\xff' * 8 + module[at + 8 :]) for at in range(0, len(module), 1999)]"
    run = record.python(program("strided", before=damage), "--kernel-lines")

    assert "uncoalesced_access" in run.findings and not run.problems


def test_it_is_refused_beside_counters():
    assert "same hardware" in flat(gputime("--kernel-lines", "--metrics", "ipc", "true").stderr)
