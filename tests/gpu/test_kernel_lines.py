"""Flaws inside kernels. Nsight Compute, where it is installed, is the oracle for the shares."""

import shutil
import sys

import pytest

from tests.gpu.cuda_programs import PROGRAMS
from tests.kernel_flaws import FLAWS, SOURCE, flawed_line
from tests.running import line_of

FIRST_OF_EACH_KIND = {id: kernel for kernel, id in reversed(FLAWS.items())}.values()


@pytest.mark.parametrize(
    "kernel",
    [
        pytest.param(each, marks=() if each in FIRST_OF_EACH_KIND else pytest.mark.takes_minutes)
        for each in FLAWS
    ],
)
def test_each_flaw_is_found_at_its_line_and_not_in_its_mended_form(record, nvcc, kernel):
    flawed, mended = (
        record.run([nvcc(SOURCE), each], "--kernel-lines") for each in (kernel, f"{kernel}_mended")
    )

    assert (flawed.problems, flawed.notes) == ({}, {})
    assert flawed.findings[FLAWS[kernel]]["place"] == f"{SOURCE.name}:{flawed_line(kernel)}"
    assert not mended.findings.keys() & set(FLAWS.values())


@pytest.mark.takes_minutes
@pytest.mark.needs("ncu_report")
def test_the_reasons_agree_with_nsight_computes(record, gpu, nvcc):
    if not shutil.which("ncu"):
        pytest.skip("no ncu")
    options = "--clock-control=none --cache-control=none --section=SourceCounters -o theirs"
    command = ["ncu", *options.split(), nvcc(SOURCE), "--once", *FLAWS]
    assert gpu.run(command, cwd=record.folder).returncode == 0
    record.run([nvcc(SOURCE), *FLAWS], "--kernel-lines")


@pytest.mark.needs("torch", "triton")
def test_a_triton_kernel_inside_a_graph_has_its_hot_line(record):
    script = PROGRAMS / "triton_hot_line.py"
    (kernel, *_) = record.run([sys.executable, script], "--kernel-lines").report["kernel_lines"]

    assert (kernel["name"], kernel["lines"][0]["line"]) == ("transposed", line_of(script, "# hot"))
