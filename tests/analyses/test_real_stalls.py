"""The rules for flaws inside kernels, on the samples in the reports that come with Nsight Compute.

Those are from an RTX A4500. Each flawed kernel comes with its mended form, and with the counters that
gputime works out from the machine code.
"""

import re
import shutil
import struct
from dataclasses import replace
from pathlib import Path

import pytest

from gputime.recording.kernel_code import KernelCode
from gputime.sass.instruction import parse_instruction
from gputime.sass.listing import Function
from gputime.sass.registers import Launch
from tests.kernel_flaws import FLAWS
from tests.profiles import MS

ncu_report = pytest.importorskip("ncu_report")

STALLED = "smsp__pcsamp_warps_issue_stalled_"
ADD = struct.pack("<i4xQdQ", 1 << 20, 1 << 24, 1, 2 << 24)
TRANSPOSE = struct.pack("<QQii", 0, 1 << 30, 8192, 8192)
SOBEL = struct.pack("<QQii", 0, 1 << 30, 1024, 1024)


def action_of(name):
    folders = Path(shutil.which("nsys") or "/").resolve().parents
    path = next(
        (each for folder in folders for each in folder.glob(f"extras/samples/*/{name}.ncu-rep")),
        None,
    )
    if not path:
        pytest.skip("no Nsight Compute")
    return ncu_report.load_report(str(path)).range_by_idx(0).action_by_idx(0)


def by_address(action, name):
    metric = action.metric_by_name(name)
    return {
        metric.correlation_ids().as_uint64(each): metric.as_uint64(each)
        for each in range(metric.num_instances())
    }


def rows_of(action, arguments):
    executed = by_address(action, "inst_executed")
    addresses = range(min(executed), max(executed) + 32, 16)  # samples can land just after the exit
    code = []
    for address in addresses:
        instruction, source = (
            parse_instruction(action.sass_by_pc(address) or "NOP"),
            action.source_info(address),
        )
        target = (
            re.search(r"0x7f\w+", action.sass_by_pc(address))
            if instruction.opcode in ("BRA", "CALL")
            else None
        )
        place = target and (int(target[0], 16) - addresses[0]) // 16
        code.append(
            replace(
                instruction,
                target=place,
                lines=((source.file_name(), source.line()),) if source else (),
            )
        )
    shape = [
        tuple(int(action.metric_by_name(f"launch__{kind}_dim_{axis}").value()) for axis in "xyz")
        for kind in ("grid", "block")
    ]
    kernel = KernelCode(Function("k", code, 86, 0x160 + len(arguments), {}))
    return [
        {"reason": reason, "samples": count, "address": address}
        | kernel.describe(
            "k", address - addresses[0], reason, lambda _: [Launch(*shape, arguments)]
        )
        for name in action.metric_names()
        if (reason := name.removeprefix(STALLED)) != name and not name.endswith("_not_issued")
        for address, count in by_address(action, name).items()
        if count
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "found"),
    [
        ("transposeCoalesced", TRANSPOSE, {"bank_conflicts": 95}),
        ("transposeNoBankConflicts", TRANSPOSE, {}),
        (
            "addConstDouble3",
            ADD,
            {},
        ),  # it touches three times the sectors, but is as fast as its mended form
        ("addConstDouble", ADD, {}),
        ("sobelDouble", SOBEL, {"double_precision": 78}),
        ("sobelFloat", SOBEL, {}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_only_what_costs_time_is_found(make, name, arguments, found):
    rows = rows_of(action_of(name), arguments)
    run = make(
        [
            ("kernels", {"name": "k", "start_ns": 0, "end_ns": 100 * MS, "device": 0, "stream": 7}),
            *(
                ("kernel_lines", {key: value for key, value in each.items() if key != "address"})
                for each in rows
            ),
        ]
    )

    ours = {
        id: int(each["place"].split(":")[1])
        for id, each in run.findings.items()
        if id in FLAWS.values()
    }
    assert ours == found


def test_a_wait_goes_from_the_line_that_adds_to_the_line_that_loads():
    waits = [
        each
        for each in rows_of(action_of("addConstDouble3"), ADD)
        if each["reason"] == "long_scoreboard"
    ]

    longest = max(waits, key=lambda each: each["samples"])
    assert (longest["line"], longest["stalled_line"], longest["unit"]) == (55, 56, "global")


@pytest.mark.parametrize("name", ["transposeCoalesced", "transposeNoBankConflicts"])
def test_the_bank_conflicts_are_those_that_were_measured(name):
    action = action_of(name)
    taken, needed = (
        by_address(action, f"memory_l1_wavefronts_shared{each}") for each in ("", "_ideal")
    )

    issued = [
        each
        for each in rows_of(action, TRANSPOSE)
        if each["reason"] == "selected" and each["unit"] == "shared"
    ]
    assert issued and all(
        each["excess"] == taken[each["address"]] / needed[each["address"]] for each in issued
    )
