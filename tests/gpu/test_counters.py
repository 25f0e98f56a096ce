import csv
import shutil
import sys

import pytest

from gputime.counters.definitions import legacy_metrics
from gputime.reports.diff import diff
from gputime.symbols.spelling import bare_name
from tests.gpu.cuda_programs import PROGRAMS
from tests.running import by_name

COUNTS = (
    "flop_count_sp", "flop_count_sp_fma", "inst_executed", "inst_fp_32", "inst_per_warp",
    "gld_transactions", "gst_transactions", "gld_efficiency", "gst_efficiency", "dram_read_bytes",
    "dram_read_transactions", "l2_tex_read_transactions", "warp_execution_efficiency",
    "gld_transactions_per_request",
)  # fmt: skip
RATES = (
    "achieved_occupancy", "ipc", "sm_efficiency", "dram_read_throughput", "gld_throughput",
    "issue_slot_utilization",
)  # fmt: skip


def kernels_of(run):
    assert run.problems == {}
    return {bare_name(each["name"]): each for each in run.report["counters"]["kernels"]}


def test_saxpy_has_its_known_counts_and_replay_leaves_its_result_alone(record, nvcc):
    run = record.run([nvcc("counters.cu"), "5"], "--metrics", "roofline,dram_read_bytes")

    kernels = kernels_of(run)
    saxpy = kernels["saxpy"]
    assert (saxpy["launches"], saxpy["measured"]) == (5, 3)
    assert saxpy["metrics"]["flop_count_sp"]["mean"] == 2**27
    assert saxpy["metrics"]["dram_read_bytes"]["mean"] == pytest.approx(2**29, rel=0.02)
    assert (saxpy["roofline"]["bound"], kernels["polynomial"]["roofline"]["bound"]) == (
        "memory",
        "compute",
    )
    assert (
        saxpy["roofline"]["peak_flops_per_s"]
        > kernels["polynomial"]["roofline"]["flops_per_s"]
        > 1e12
    )
    assert run.result.stdout == "10\n"
    assert run.count("copies") == run.count("memsets") == 1


def test_replayed_launches_compare_with_plain_ones_and_stay_out_of_the_accounting(record, nvcc):
    program = [nvcc("counters.cu"), "5"]
    plain, replayed = record.run(program), record.run(program, "--metrics", "roofline")

    difference = diff(plain.profile, replayed.profile)
    (account,) = replayed.report["accounting"]
    print(f"{difference.change_percent:+.2f}%", account["parts"])
    assert difference.new.estimated == 5
    assert abs(difference.change_percent) < 5
    replaying_ns = replayed.value(
        "SELECT sum(end_ns - start_ns) FROM overheads WHERE name = 'counters'"
    )
    assert sum(ns for part, ns in account["parts"].items() if "idle" in part) < replaying_ns / 10


def from_ncu(gpu, program, metrics):
    counters = {each for metric in metrics for each in metric.counters}
    options = [
        "--clock-control",
        "none",
        "--cache-control",
        "none",
        "--csv",
        "--print-units",
        "base",
    ]
    result = gpu.run(["ncu", *options, "--metrics", ",".join(counters), program])
    assert result.returncode == 0, result.stdout + result.stderr
    rows = csv.DictReader(line for line in result.stdout.splitlines() if line.startswith('"'))
    return {
        (bare_name(row["Kernel Name"]), row["Metric Name"]): float(
            row["Metric Value"].replace(",", "")
        )
        for row in rows
    }


def evaluated(formula, value_of):
    def total(terms):
        parts = (term.strip().rpartition("*") for term in terms.split("+"))
        return sum(
            int(weight or 1) * (int(word) if word.isdecimal() else value_of(word))
            for weight, _, word in parts
        )

    above, _, below = formula.partition("/")
    return total(above) / total(below or "1")


@pytest.mark.skipif(not shutil.which("ncu"), reason="no ncu")
def test_twenty_legacy_metrics_agree_with_ncu(record, gpu, nvcc):
    metrics = [legacy_metrics()[name] for name in COUNTS + RATES]
    theirs = from_ncu(gpu, nvcc("counters.cu"), metrics)
    ours = kernels_of(record.run([nvcc("counters.cu")], "--metrics", ",".join(COUNTS + RATES)))

    misses = []
    for kernel in ("saxpy", "polynomial"):
        for metric in metrics:
            expected = evaluated(metric.formula, lambda name: theirs[kernel, name])  # noqa: B023
            found = ours[kernel]["metrics"][metric.name]["mean"]
            print(
                f"{kernel} {metric.name}: {found:g}, ncu {expected:g} ({found / expected - 1:+.2%})"
            )
            if found != pytest.approx(expected, rel=0.05 if metric.name in RATES else 0.02):
                misses.append((kernel, metric.name, found, expected))
    assert misses == []


def test_ranges_get_their_own_bytes_in_one_pass_over_many_batches(record, nvcc):
    run = record.run([nvcc("counters.cu"), "300"], "--metrics-by", "range")

    ranges = by_name(run.report["counters"]["ranges"])
    read = {name: each["metrics"]["dram_read_bytes"]["value"] for name, each in ranges.items()}
    assert read == pytest.approx({"both arrays": 300 * 2**29, "one array": 2**28}, rel=0.02)
    assert (run.report["counters"]["passes"], kernels_of(run)["saxpy"]["measured"]) == (1, 300)
    assert run.count("kernels WHERE end_ns NOT NULL") == 302


def test_a_counter_that_patches_code_is_right_alone(record, nvcc):
    run = record.run([nvcc("counters.cu")], "--metrics", "flop_count_sp")

    assert kernels_of(run)["saxpy"]["metrics"]["flop_count_sp"]["min"] == 2**27


def test_a_rerun_gives_what_replay_gives(record, nvcc):
    options = (
        "--metrics",
        "dram_read_bytes,gld_transactions_per_request",
        "--metrics-kernel",
        "saxpy",
        "--rerun",
    )
    run = record.run([nvcc("counters.cu"), "5"], *options)

    (saxpy,) = kernels_of(run).values()
    assert run.result.stdout == "10\n" * run.report["counters"]["passes"] != "10\n"
    assert saxpy["measured"] == 5
    assert saxpy["metrics"]["dram_read_bytes"]["mean"] == pytest.approx(2**29, rel=0.02)
    assert saxpy["metrics"]["gld_transactions_per_request"]["mean"] == 4  # of two passes


def test_samples_see_the_traffic_while_the_kernels_run(record, nvcc):
    run = record.run([nvcc("counters.cu"), "2000"], "--sample-gpu")

    read = run.value(
        "SELECT sum(value * (end_ns - start_ns)) / 1e9 FROM samples WHERE name = 'dram_read'"
    )
    assert read == pytest.approx(2000 * 2**29, rel=0.05)
    for edge, end in (("start_ns", "min"), ("end_ns", "max")):
        busy_ns = run.value(
            f"SELECT {end}({edge}) FROM samples WHERE name = 'sm_active' AND value > 50"
        )
        assert busy_ns == pytest.approx(
            run.value(
                f"SELECT {end}({edge}) FROM kernels WHERE name LIKE 'saxpy%' OR name LIKE 'poly%'"
            ),
            abs=3e6,
        )
    assert {"sm_clock", "power"} <= by_name(run.report["samples"]).keys()
    assert run.problems == {}


def test_a_windows_samples_cover_the_kernels_that_it_left_queued(record, nvcc):
    run = record.run([nvcc("counters.cu"), "800"], "--sample-gpu", "--range", "both arrays")

    kernels_end_ns = run.value("SELECT max(end_ns) FROM kernels")
    read = run.value(
        f"""SELECT sum(value * (end_ns - start_ns)) / 1e9 FROM samples
            WHERE name = 'dram_read' AND start_ns < {kernels_end_ns}"""
    )
    assert kernels_end_ns > run.value("SELECT end_ns FROM windows")
    assert read == pytest.approx(800 * 2**29, rel=0.05)
    assert by_name(run.report["samples"])["sm_active"]["mean"] > 80


@pytest.mark.needs("torch")
def test_a_pytorch_model_runs_to_its_end_with_the_roofline(record):
    run = record.run([sys.executable, PROGRAMS / "torch_small.py"], "--metrics", "roofline")

    rooflines = [each["roofline"] for each in kernels_of(run).values()]
    assert run.result.stdout == "done\n"
    assert any(each["limit"] == "tensor" and each["flops_per_s"] > 1e13 for each in rooflines)
    assert run.report["memory"][0]["cached_by"] == "PyTorch"
