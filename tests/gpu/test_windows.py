"""Recording windows that open and close while calls and graphs are in flight."""

import pytest

from tests.gpu.cuptis import OTHER_CUPTIS


def record_windows(record, nvcc, way, *options):
    windows = ["--paused"] if way == "switched" else ["--every", "160ms", "--duration", "80ms"]
    run = record.run([nvcc("windows.cu"), way], *windows, *options)

    assert run.problems == {}
    # The first window can open inside a runtime call, whose driver calls then share its id.
    launches = "calls WHERE kind IN ('launch', 'graph')"
    assert run.value(f"SELECT count(DISTINCT correlation) FROM {launches}") == run.count(launches)
    if way in ("replays", "ahead", "switched"):
        assert run.count("kernels") == 10 * run.count("calls WHERE kind = 'graph'")
    else:  # as a window opens or closes, one launch can be traced without its call
        assert run.count("kernels") <= run.count(launches) + 2 * run.count("windows")
    return run


@pytest.mark.parametrize("way", ["calls", "replays", "ahead", "switched"])
def test_every_launch_keeps_its_id_and_every_kernel_its_time(record, nvcc, way):
    run = record_windows(record, nvcc, way)

    assert run.count("windows") >= 4
    assert 100_000 <= run.value("SELECT max(end_ns - start_ns) FROM kernels") < 500_000


@pytest.mark.shares_gpu
@pytest.mark.parametrize("cupti", [None, *OTHER_CUPTIS])
@pytest.mark.parametrize("way", ["launches", "resets", "captures", "replays"])
def test_no_cupti_harms_the_program_or_loses_kernels(record, nvcc, way, cupti):
    run = record_windows(record, nvcc, way, *(("--cupti", cupti) if cupti else ()))

    assert run.count("windows") >= 4
