"""Against the real CUPTI, which knows its chips with no GPU."""

import json

import pytest

from gputime.counters.definitions import ROOFLINE, adds_up, legacy_metrics
from gputime.counters.failures import explain
from gputime.cuda.nvprof_metrics import UNITS, nvprof_metrics
from tests.building import cuda_headers
from tests.running import by_name, gputime

CUPTI = cuda_headers().parent / "lib"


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
