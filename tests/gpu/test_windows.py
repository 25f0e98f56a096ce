"""Recording windows that open and close while calls and graphs are in flight."""

import pytest


@pytest.mark.parametrize("way", ["calls", "replays", "ahead", "switched"])
def test_every_call_keeps_its_id_and_every_kernel_its_time(record, nvcc, way):
    options = ["--paused"] if way == "switched" else ["--every", "160ms", "--duration", "80ms"]
    run = record.run([nvcc("windows.cu"), way], *options)

    assert run.count("windows") >= 4
    assert run.problems == {}
    launches = "calls WHERE kind IN ('launch', 'graph')"
    assert run.value(f"SELECT count(DISTINCT correlation) FROM {launches}") == run.count(launches)
    assert 100_000 <= run.value("SELECT max(end_ns - start_ns) FROM kernels") < 500_000
    if way != "calls":
        assert run.count("kernels") == 10 * run.count("calls WHERE kind = 'graph'")
