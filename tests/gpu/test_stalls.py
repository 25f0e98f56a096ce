"""Programs in which the CPU keeps the GPU waiting, each for one known reason."""

import sys

import pytest

from tests import stalls
from tests.gpu.cuda_programs import PROGRAMS
from tests.running import line_of


@pytest.mark.takes_minutes
@pytest.mark.needs("torch", "triton", "PIL")
@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        pytest.param(*case, marks=[pytest.mark.shares_gpu] * (case[0] in stalls.COMPILERS))
        for case in stalls.CASES
    ],
)
def test_the_top_finding_names_the_stall(record, name, fixed):
    caches = {
        each: str(record.folder / "torchinductor_cache")
        for each in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
    }
    run = record.run([sys.executable, *stalls.command(name, fixed)], env=caches)

    stalls.check_report(name, fixed, run)


@pytest.mark.shares_gpu
def test_native_code_in_a_gap_is_named(record, nvcc):
    run = record.run([nvcc("slow_host.cu")], "--stacks", "native")
    if "no_native_samples" in run.notes:
        pytest.skip(run.notes["no_native_samples"]["message"])

    top = run.report["findings"][0]
    assert (top["cause"], top["place"]) == (
        "native",
        f"slow_host.cu:{line_of(PROGRAMS / 'slow_host.cu', '// slow')}",
    )
