"""The verdict on what CUPTI traces in unusual ways, against programs that count their own kernels."""

import json
import sys

import pytest

from tests.gpu.cuda_programs import PROGRAMS


def counts(run):
    """Returns the kernels that the GPU counted, and those that were recorded."""
    return int(run.result.stdout), run.count("kernels")


@pytest.mark.shares_gpu
@pytest.mark.parametrize(
    ("kind", "kernels"), [("plain", 5), ("while", 50), ("if", 5), ("false", 0), ("memory", 0)]
)
def test_a_graph_that_ran_what_was_recorded_is_complete(record, nvcc, kind, kernels):
    run = record.run([nvcc("graph_kinds.cu"), kind])

    assert counts(run) == (kernels, kernels)
    assert run.problems == {}


@pytest.mark.shares_gpu
def test_a_while_graph_from_before_the_window_has_all_its_iterations(record, nvcc):
    run = record.run([nvcc("graph_kinds.cu"), "while"], "--paused")

    assert (counts(run), run.problems) == ((50, 50), {})


@pytest.mark.shares_gpu
def test_a_child_graphs_kernels_are_in_the_ranges_of_their_capture(record, nvcc):
    run = record.run([nvcc("child_graphs.cu")])

    assert run.rows(
        """SELECT function, regexp_extract(name, '\\d'), count(*)
        FROM kernels LEFT JOIN frames USING (process, stack) GROUP BY ALL ORDER BY 2"""
    ) == [("one", "1", 1), ("two", "2", 2), ("three", "3", 3), ("four", "4", 4), ("five", "5", 5)]


@pytest.mark.shares_gpu
def test_graphs_launched_from_the_gpu_are_said_to_be_missing(record, nvcc):
    run = record.run([nvcc("graph_kinds.cu"), "from_gpu"])

    assert counts(run) == (20, 5)
    assert list(run.problems) == ["graphs_from_the_gpu"]
    assert "launch_graph" in run.problems["graphs_from_the_gpu"]["message"]


@pytest.mark.shares_gpu
def test_child_kernels_get_a_note_only_if_a_parent_ran(record, nvcc):
    run = record.run([nvcc("child_kernels.cu")])
    childless = record.run([nvcc("child_kernels.cu"), "no parents"])

    assert (counts(run), counts(childless)) == ((60, 20), (10, 10))
    assert "parent" in run.notes["child_kernels"]["message"]
    assert "child_kernels" not in childless.notes | childless.problems


@pytest.mark.shares_gpu
def test_copies_that_never_reach_the_gpu_are_not_missed(record, nvcc):
    run = record.run([nvcc("unusual_copies.cu")])

    assert (counts(run), run.problems) == ((1, 1), {})


def test_a_grid_is_judged_against_its_green_context(record, nvcc):
    full, small = (record.run([nvcc("green_context.cu"), blocks]) for blocks in ("16", "4"))

    assert counts(full) == counts(small) == (20, 20)
    assert "small_grid" not in full.findings
    assert small.findings["small_grid"]["evidence"]["multiprocessors"] == 16


def test_dependent_launches_get_their_share_of_the_elapsed_time(record, nvcc):
    run = record.run([nvcc("dependent_launch.cu")])

    kernel = run.report["gpu"][0]
    assert counts(run) == (20, 20)
    assert "overlap_on_streams" in run.notes
    assert kernel["elapsed_ns"] == pytest.approx(20e6, rel=0.05)
    assert kernel["total_ns"] > 1.5 * kernel["elapsed_ns"]


@pytest.mark.parametrize("way", ["event", "stream"])
def test_polling_is_waiting_and_leaves_no_record_for_each_poll(record, nvcc, way):
    run = record.run([nvcc("waiting.cu"), way])

    assert counts(run) == (10, 10)
    assert run.report["accounting"][0]["host_waiting_ns"] == pytest.approx(200e6, rel=0.1)
    assert run.count("calls") < 100


@pytest.mark.needs("torch")
@pytest.mark.shares_gpu
def test_nccls_ranges_end_and_do_not_swallow_later_ones(record):
    loopback = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    run = record.run([sys.executable, PROGRAMS / "one_rank.py"], env=loopback)

    assert json.loads(run.result.stdout.splitlines()[-1]) == 4
    assert run.count("ranges WHERE name LIKE 'ncclCommInit%' AND end_ns NOT NULL") == 1
    assert run.count("ranges WHERE end_ns IS NULL") == 0
    assert run.rows("SELECT depth FROM ranges WHERE name = 'later'") == [(0,)]


@pytest.mark.shares_gpu
@pytest.mark.parametrize(("kept", "is_recorded"), [("CUDA_ NV LD_", True), ("LD_", False)])
def test_a_child_is_recorded_or_else_named(record, nvcc, kept, is_recorded):
    source = """
        import os, subprocess, sys
        prefixes = tuple(sys.argv[2].split())
        variables = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
        subprocess.run(["nvidia-smi", "-L"], stdout=subprocess.DEVNULL)
        subprocess.run([sys.argv[1], "event"], env=variables, check=True)
    """
    run = record.run([*record.script(source), nvcc("waiting.cu"), kept])

    assert counts(run) == (10, 10 if is_recorded else 0)
    assert list(run.problems) == ([] if is_recorded else ["unrecorded_process"])
