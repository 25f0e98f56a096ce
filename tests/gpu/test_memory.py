import os
import shutil
import subprocess

import pytest

from tests.building import BUILD, ROOT, build
from tests.gpu.cuda_programs import PROGRAMS
from tests.openacc import JACOBI, REACHED, regions_of
from tests.running import line_of

MIB = 1 << 20
OFFLOAD = (
    "-g", "-O2", "-fopenacc", "-foffload=nvptx-none", "-fcf-protection=none", "-fno-stack-protector",
    "-foffload-options=nvptx-none=-misa=sm_80 -mptx=7.0", "-no-pie",
)  # fmt: skip


def moved(run, direction):
    migrations = run.report["unified_memory"]["migrations"]
    return sum(each["bytes"] for each in migrations if each["direction"] == direction)


def test_managed_memory_moves_four_mebibytes_each_way_with_its_faults(record, nvcc):
    run = record.run([nvcc(ROOT / "examples/page_faults.cu")])

    unified = run.report["unified_memory"]
    assert (moved(run, "HtoD"), moved(run, "DtoH")) == (4 * MIB, 4 * MIB)
    assert {each["name"] for each in unified["faults"]} == {"GPU page fault", "CPU page fault"}
    (kernel,), (allocation,) = unified["kernels"], unified["allocations"]
    assert kernel["name"].startswith("scale")
    assert (
        kernel["bytes"] == allocation["to_device_bytes"] == allocation["to_host_bytes"] == 4 * MIB
    )
    assert kernel["kernel_ns"] / 2 < kernel["stalled_ns"] <= kernel["kernel_ns"]
    assert run.findings["page_faults"]["at_stake_ns"] == kernel["stalled_ns"]
    assert run.report["capture"]["complete"]


def test_prefetching_moves_as_much_and_has_no_finding(record, nvcc):
    run = record.run([nvcc(ROOT / "examples/page_faults.cu"), "fixed"])

    assert (moved(run, "HtoD"), moved(run, "DtoH")) == (4 * MIB, 4 * MIB)
    assert run.findings == {}


def test_migrations_are_recorded_in_a_window_that_opens_later(record, nvcc):
    run = record.run([nvcc("late_window.cu")], "--paused")

    assert moved(run, "HtoD") == MIB


@pytest.mark.shares_gpu
def test_a_known_sequence_of_allocations_gives_the_exact_peak_and_leak(record, nvcc):
    run = record.run([nvcc("allocations.cu")], "--stacks", "native")

    device, pinned = run.report["memory"]
    assert (device["peak_bytes"], device["never_freed_bytes"]) == (35 * MIB, 20 * MIB)
    assert device["pool_peak_bytes"] >= 5 * MIB
    assert [each["line"] for each in device["never_freed"]] == [
        line_of(PROGRAMS / "allocations.cu", "// leak")
    ]
    assert (pinned["peak_bytes"], pinned["never_freed_bytes"]) == (3 * MIB, MIB)


@pytest.fixture
def jacobi():
    """TEST_JACOBI names a copy that was built elsewhere."""
    if built := os.environ.get("TEST_JACOBI"):
        return built
    try:
        return build(
            "jacobi", [JACOBI], *OFFLOAD, compiler=shutil.which("gcc"), folder=BUILD / "gpu"
        )
    except subprocess.CalledProcessError:
        pytest.skip("this GCC cannot offload")


def test_gccs_offloaded_regions_have_their_lines_counts_and_bytes(record, jacobi):
    run = record.run([jacobi])

    regions = {place[1:]: each for place, each in regions_of(run).items()}
    assert {place: each["reached"] for place, each in regions.items()} == {
        place[1:]: reached for place, reached in REACHED.items()
    }
    data, average, store, update = (regions[place[1:]] for place in REACHED)
    assert (data["uploads"]["bytes"], data["downloads"]["bytes"]) == (4 * MIB, 4 * MIB)
    assert (update["uploads"]["bytes"], update["downloads"]["bytes"]) == (0, 5 * 4096)
    for region in (average, store):
        (launches,) = region["launches"]
        assert launches["times"]["count"] == 50
        assert 0 < region["device_ns"] < region["elapsed"]["total_ns"]
    assert not {"allocation_in_loop", "small_copies"} & run.findings.keys()
    assert run.report["capture"]["complete"]
