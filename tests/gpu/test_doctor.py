import json

import pytest

from tests.gpu.cuptis import OTHER_CUPTIS
from tests.running import GPUTIME, clean_environment


def bare_environment():
    return {
        name: value
        for name, value in clean_environment().items()
        if "CUDA" not in name and "LIBRARY_PATH" not in name
    }


def test_the_self_test_passes_with_no_variable_set(gpu):
    result = gpu.run([*GPUTIME, "doctor", "--format", "json"], env=bare_environment())
    checks = {each["id"]: each["status"] for each in json.loads(result.stdout)["checks"]}

    assert (result.returncode, checks["self_test"]) == (0, "ok")
    assert checks.get("counter") == "ok" or "counters_forbidden" in checks


@pytest.mark.shares_gpu
def test_the_route_for_someones_own_tool_works(gpu):
    assert gpu.run([*GPUTIME, "doctor", "--env"], env=bare_environment()).returncode == 0


@pytest.mark.parametrize("cupti", [None, *OTHER_CUPTIS])
@pytest.mark.shares_gpu
def test_one_collector_gives_the_same_counts_with_every_cupti(record, nvcc, cupti):
    record.environment, record.options = bare_environment(), ("--cupti", cupti) if cupti else ()

    for scenario, counts in (
        ("transfers", (1, 3, 1)),
        ("graph", (30, 0, 0)),
        ("threads", (8000, 0, 0)),
    ):
        run = record.run([nvcc("known.cu"), scenario])
        assert (
            tuple(
                run.count(f"{table} WHERE end_ns > start_ns")
                for table in ("kernels", "copies", "memsets")
            )
            == counts
        )
        assert run.report["capture"]["complete"]
    print(run.profile.processes[0].state.notes)
