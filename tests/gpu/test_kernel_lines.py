"""Flaws inside kernels. Nsight Compute, where it is installed, is the oracle for the shares."""

import shutil
import sys
from collections import Counter

import pytest

from tests.gpu.cuda_programs import PROGRAMS
from tests.kernel_flaws import FLAWS, SOURCE, flawed_line
from tests.running import line_of


@pytest.mark.parametrize("kernel", FLAWS)
def test_each_flaw_is_found_at_its_line_and_not_in_its_mended_form(record, nvcc, kernel):
    flawed, mended = (
        record.run([nvcc(SOURCE), each], "--kernel-lines") for each in (kernel, f"{kernel}_mended")
    )

    assert (flawed.problems, flawed.notes) == ({}, {})
    assert flawed.findings[FLAWS[kernel]]["place"] == f"{SOURCE.name}:{flawed_line(kernel)}"
    assert not mended.findings.keys() & set(FLAWS.values())


@pytest.mark.needs("ncu_report")
@pytest.mark.parametrize("kernel", FLAWS)
def test_the_reasons_agree_with_nsight_computes(record, gpu, nvcc, kernel):
    import ncu_report

    if not shutil.which("ncu"):
        pytest.skip("no ncu")
    options = [
        "--clock-control=none",
        "--cache-control=none",
        "--section=SourceCounters",
        "-c1",
        "-o",
        "theirs",
    ]
    gpu.run(["ncu", *options, nvcc(SOURCE), kernel], cwd=record.folder)
    action = (
        ncu_report.load_report(str(record.folder / "theirs.ncu-rep"))
        .range_by_idx(0)
        .action_by_idx(0)
    )
    theirs = Counter(
        {
            name.partition("stalled_")[2]: action.metric_by_name(name).value()
            for name in action.metric_names()
            if name.startswith("smsp__pcsamp_warps_issue_stalled_")
            and not name.endswith("_not_issued")
        }
    )

    run = record.run([nvcc(SOURCE), kernel], "--kernel-lines")
    ours = Counter(dict(run.rows("SELECT reason, sum(samples) FROM kernel_lines GROUP BY ALL")))
    for reason in ours | theirs:
        assert ours[reason] / ours.total() == pytest.approx(
            theirs[reason] / theirs.total(), abs=0.05
        )


@pytest.mark.needs("torch", "triton")
def test_a_triton_kernel_inside_a_graph_has_its_hot_line(record):
    script = PROGRAMS / "triton_hot_line.py"
    (kernel, *_) = record.run([sys.executable, script], "--kernel-lines").report["kernel_lines"]

    assert (kernel["name"], kernel["lines"][0]["line"]) == ("transposed", line_of(script, "# hot"))
