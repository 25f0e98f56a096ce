"""Against the real CUPTI, which knows its chips with no GPU."""

import json
import re

import pytest

from gputime.analyses.counters.roofline import roofline_of
from gputime.counters.definitions import ROOFLINE, adds_up, legacy_metrics
from gputime.counters.failures import explain
from gputime.cuda.nvprof_metrics import UNITS, nvprof_metrics
from tests.building import cuda_headers
from tests.profiles import kernel
from tests.running import by_name, gputime

CUPTI = cuda_headers().parent / "lib"
AMPERE = "fp16_dst_fp16 fp16_dst_fp32 bf16_dst_fp32 tf32_dst_fp32 fp64 int8"


def listing(*arguments):
    result = gputime("metrics", "--cupti", CUPTI, "--format", "json", *arguments)
    assert result.returncode == 0, result.stderr
    return by_name(json.loads(result.stdout))


@pytest.mark.parametrize(("chip", "fewest"), [("GA100", 153), ("gh100", 147), ("GB202", 130)])
def test_each_chip_has_the_roofline_and_most_legacy_names(chip, fewest):
    entries = listing("--chip", chip)

    present = {name for name, each in entries.items() if "__" in each["description"]}
    assert present >= set(ROOFLINE)
    assert len(present & legacy_metrics().keys()) >= fewest
    assert entries["dram__bytes.sum"]["unit"] == "byte"
    assert entries["gld_requested_throughput"]["description"].endswith("no equivalent")


@pytest.mark.parametrize(
    ("chip", "types"),
    [
        ("GV100", "fp16_dst_fp16 fp16_dst_fp32"),
        ("TU102", "fp16_dst_fp16 fp16_bf16_tf32_dst_fp32 int8 int4 int1"),
        ("GH100", "fp16 bf16_dst_fp32 tf32_dst_fp32 fp64 fp8 int8 int1"),
        ("AD102", f"{AMPERE} fp8 int4 int1"),
        ("GB100", f"{AMPERE} fp4_dst_fp32 fp4_fp6_fp8_dst_fp16 fp4_fp6_fp8_dst_fp32"),
        (
            "GB20B",
            f"{AMPERE} fp4_dst_fp32 fp4_fp6_dst_fp16 fp4_fp6_dst_fp32 fp8_dst_fp16 fp8_dst_fp32",
        ),
    ],
)
def test_tensor_work_of_every_type_counts_once(chip, types):
    formula = listing("--chip", chip, "flop_count_tensor")["flop_count_tensor"]["description"]

    assert sorted(re.findall(r"tensor_src_(\w+)\.sum", formula)) == sorted(types.split())


def test_a_chip_with_no_dram_counters_is_judged_by_its_other_parts(make):
    values = {"duration": 1000, "l2_busy": 80, "issue_busy": 20, "flop_count_tensor": 5000}
    rows = [
        ("metrics", {"correlation": 1, "name": name, "value": value})
        for name, value in values.items()
    ]
    roofline = roofline_of(make([kernel(0, 1000, correlation=1), *rows]).profile)["k"]

    assert (roofline.bound, roofline.limit, roofline.share_of_peak) == ("memory", "l2", 0.8)
    assert (roofline.dram_share, roofline.flops_per_byte) == (None, None)
    assert roofline.flops_per_s == pytest.approx(5e9)
    assert roofline.speed_up(compute=2, bandwidth=1) == 2


def test_a_search_looks_at_names_and_descriptions():
    assert {"occupancy", "achieved_occupancy"} <= listing("--chip", "GH100", "OCCUPANCY").keys()
    assert "dram__bytes_read.sum" in listing("--chip", "GH100", "read from DRAM")
    assert (
        "op_read" in listing("--chip", "GB202", "dram_read_bytes")["dram_read_bytes"]["description"]
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--chip", "H100"], "It knows GV100"),
        (["--chip", "GH100", "acheived_ocupancy"], "Close: achieved_occupancy"),
    ],
)
def test_mistakes_get_suggestions(arguments, words):
    result = gputime("metrics", "--cupti", CUPTI, *arguments)

    assert (result.returncode, words in result.stderr) == (2, True)


def test_legacy_names_have_the_units_that_nvprof_gave_them():
    for name, metric in legacy_metrics().items():
        if name in nvprof_metrics() and (unit := UNITS.get(nvprof_metrics()[name].kind)):
            assert metric.unit == unit, name
            assert metric.formula.endswith(" / 10") == (unit == "level"), name


def test_counts_add_up_and_rates_do_not():
    assert all(map(adds_up, ("flop_count_sp", "dram__bytes.sum", "duration")))
    assert not any(
        map(adds_up, ("ipc", "global_hit_rate", "dram__bytes.sum.per_second", "ldst_issued"))
    )


def test_a_cupti_that_is_too_old_is_told_from_other_failures():
    assert "12.6.80" in explain("cuptiProfilerHostInitialize is missing").message
