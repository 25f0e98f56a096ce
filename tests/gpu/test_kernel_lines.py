"""Flaws inside kernels. Nsight Compute, where it is installed, is the oracle for the shares."""

import shutil
import sys
from collections import Counter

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


def shares_by_line_and_reason(action):
    """Returns the shares of the stalled lines, and of the reasons, in one kernel of ncu's report."""
    lines, reasons = Counter(), Counter()
    for name in action.metric_names():
        reason = name.partition("smsp__pcsamp_warps_issue_stalled_")[2]
        if reason and not reason.endswith("_not_issued"):
            metric = action.metric_by_name(name)
            for place in range(metric.num_instances()):
                source = action.source_info(metric.correlation_ids().as_uint64(place))
                lines[source and source.line()] += metric.as_uint64(place)
            reasons[reason] = metric.value()
    return [{key: count / each.total() for key, count in each.items()} for each in (lines, reasons)]


@pytest.mark.takes_minutes
@pytest.mark.needs("ncu_report")
def test_the_hottest_line_and_the_top_reason_are_nsight_computes(record, gpu, nvcc):
    import ncu_report

    if not shutil.which("ncu"):
        pytest.skip("no ncu")
    # In the others, half of the warps wait for their first instruction, where we get no samples.
    kernels = [each for each, id in FLAWS.items() if id != "divergence"]
    options = "--clock-control=none --cache-control=none --section=SourceCounters -o theirs"
    command = ["ncu", *options.split(), nvcc(SOURCE), "--once", *FLAWS]
    assert gpu.run(command, cwd=record.folder).returncode == 0
    run = record.run([nvcc(SOURCE), *FLAWS], "--kernel-lines")

    launches = ncu_report.load_report(str(record.folder / "theirs.ncu-rep")).range_by_idx(0)
    actions = {each.name(): each for each in map(launches.action_by_idx, range(len(FLAWS)))}
    for kernel in kernels:
        theirs = shares_by_line_and_reason(actions[kernel])
        for column, shares in zip(("stalled_line", "reason"), theirs, strict=True):
            top, share = run.profile.row(
                f"""SELECT {column}, sum(samples) / sum(sum(samples)) OVER () AS share
                FROM kernel_lines WHERE name = '{kernel}' GROUP BY 1 ORDER BY share DESC LIMIT 1"""
            )
            print(f"{kernel}: {top} has {share:.1%}, and {shares.get(top, 0):.1%} in ncu")
            assert (top, share) == (
                max(shares, key=shares.get),
                pytest.approx(shares[top], abs=0.1),
            )


@pytest.mark.needs("torch", "triton")
def test_a_triton_kernel_inside_a_graph_has_its_hot_line(record):
    script = PROGRAMS / "triton_hot_line.py"
    (kernel, *_) = record.run([sys.executable, script], "--kernel-lines").report["kernel_lines"]

    assert (kernel["name"], kernel["lines"][0]["line"]) == ("transposed", line_of(script, "# hot"))
