"""Real NCCL ranks that share the GPU. The program itself ends them if they hang."""

import sys
from collections import Counter

import pytest

from tests.gpu.cuda_programs import PROGRAMS
from tests.running import line_of

PROGRAM = PROGRAMS / "real/two_ranks.py"
pytestmark = [
    pytest.mark.takes_minutes,
    pytest.mark.needs("torch"),
    pytest.mark.shares_gpu,
]


def test_counts_and_bytes_are_exact_and_the_slow_rank_is_named(record):
    run = record.run([sys.executable, PROGRAM, "slow"])

    found = Counter(run.rows("SELECT name, bytes FROM collectives WHERE end_ns NOT NULL"))
    expected = {
        ("all-reduce", 4 * 50_100): 20, ("all-reduce", 8000): 20, ("all-gather", 4000): 20,
        ("reduce-scatter", 4000): 20, ("send", 4000): 10, ("receive", 4000): 10,
    }  # fmt: skip
    assert {each: found[each] for each in expected} == expected
    straggler = run.report["ranks"]["straggler"]
    assert straggler["rank"] == 1
    assert f"two_ranks.py:{line_of(PROGRAM, '# slow')}" in straggler["function"]


@pytest.mark.parametrize("fault", ["skip", "size"])
def test_a_hang_is_diagnosed(record, fault):
    hang = record.run([sys.executable, PROGRAM, fault], timeout=240).report["ranks"]["hang"]

    entered = sorted((each["ranks"], each["bytes"]) for each in hang["entered"])
    absent = [(each["ranks"], each["place"]) for each in hang["absent"]]
    assert (entered, absent) == {
        "skip": ([([0], 4000)], [([1], f"two_ranks.py:{line_of(PROGRAM, '# elsewhere')}")]),
        "size": ([([0], 4000), ([1], 4_004_000)], []),
    }[fault]
