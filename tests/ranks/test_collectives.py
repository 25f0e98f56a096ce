"""Collectives, recorded through the real collector from the double of NCCL, or imported."""

import gzip
import json
from collections import Counter

import pytest

from tests.profiles import SHARED, needs_shared
from tests.running import flat, gputime, line_of, wait_for

BEGINNING = """
        import double_cuda as cuda, double_nccl as nccl
        world, pair = nccl.Communicator(1, 8), nccl.Communicator(2, 2)
"""
LISTED = "SELECT name, bytes, ranks, sequence, line FROM collectives ORDER BY called_ns"


def test_each_call_has_its_size_ranks_number_and_line(record):
    run = record.python(f"""{BEGINNING}
        world.call("AllReduce", 4096, ns=10_000)
        pair.call("AllGather", 100)
        with nccl.group():
            pair.call("Send", 30, ns=4000)
            pair.call("Recv", 10, ns=4000)
        world.call("ReduceScatter", 1 << 33)
        cuda.synchronize()
    """)

    first = line_of(record.folder / "program.py", "AllReduce")
    assert run.rows(LISTED) == [
        ("all-reduce", 4096, 8, 0, first),
        ("all-gather", 100, 2, 0, first + 1),
        ("send", 30, 2, None, first + 2),
        ("receive", 10, 2, None, first + 2),
        ("reduce-scatter", 1 << 33, 8, 1, first + 5),
    ]
    totals = {each["name"]: each for each in run.report["collectives"]}
    assert totals["all-reduce"]["bus_bytes_per_s"] == pytest.approx(4096 / 10e-6 * 2 * 7 / 8)
    assert totals["all-reduce"]["exposed_share"] == 1
    assert totals["send"]["ns"] + totals["receive"]["ns"] == 4000


@pytest.mark.parametrize("options", [(), ("--paused",)])
def test_a_graphs_collectives_have_their_sizes_at_each_replay(record, options):
    source = f"""{BEGINNING}
        world.call("Broadcast", 1)
        with cuda.Graph() as graph:
            world.call("AllReduce", 64)
            cuda.launch()
            with nccl.group():
                pair.call("AllGather", 8)
                pair.call("AllGather", 8)
        cuda.profiler_start()
        for _ in range(3):
            graph.replay()
        cuda.synchronize()
    """
    run = record.python(source, *options)

    first = line_of(record.folder / "program.py", "AllReduce")
    replayed = (
        "SELECT name, bytes, ranks, line FROM collectives WHERE end_ns NOT NULL AND bytes > 1"
    )
    assert Counter(run.rows(replayed)) == {
        ("all-reduce", 64, 8, first): 3,
        ("all-gather", 8, 2, first + 2): 6,
    }
    assert run.count("collectives WHERE end_ns NOT NULL AND bytes IS NULL") == 0


def test_a_captured_group_with_two_communicators_has_no_sizes(record):
    run = record.python(f"""{BEGINNING}
        with cuda.Graph() as graph, nccl.group():
            world.call("AllReduce", 64)
            pair.call("AllReduce", 8)
        graph.replay()
        cuda.synchronize()
    """)

    assert run.rows("SELECT bytes FROM collectives WHERE end_ns NOT NULL") == [(None,)]


def test_an_unknown_schema_costs_only_the_size(record):
    run = record.python(f"""{BEGINNING}
        world.call("AllReduce", 4096, has_known_schema=False)
        cuda.synchronize()
    """)

    assert run.report["capture"]["complete"]
    assert run.rows(LISTED) == [
        ("all-reduce", None, None, None, line_of(record.folder / "program.py", "AllReduce"))
    ]
    assert run.count("ranges WHERE name = 'ncclAllReduce'") == 1


JOB = """
    import os, subprocess, sys, time
    if "RANK" not in os.environ:
        job = {"WORLD_SIZE": "3", "TORCHELASTIC_RUN_ID": "job"}
        ranks = [subprocess.Popen([sys.executable, *sys.argv], env=os.environ | job | {"RANK": each}) for each in "012"]
        sys.exit(max(each.wait() for each in ranks))

    import double_cuda as cuda, double_nccl as nccl
    is_odd, fault = os.environ["RANK"] == "1", sys.argv[1]
    world = nccl.Communicator(1, 3)

    def read_batch():
        time.sleep(0.03)  # slow

    for step in range(20):
        cuda.launch(ns=10**6, stream=20)
        cuda.synchronize()
        if fault == "slow" and is_odd:
            read_batch()
        world.call("AllReduce", 400, ns=10**5 + 3 * 10**7 * (fault == "slow" and not is_odd))
        cuda.synchronize()
    if fault == "skip" and is_odd:
        time.sleep(600)  # elsewhere
    if fault != "slow":
        world.call("AllReduce", 800 if is_odd else 400, ns=600 * 10**9)  # stuck
        cuda.synchronize()
"""


def ranks_of(path):
    return json.loads(gputime("report", path, "--format", "json").stdout or "{}").get("ranks")


def test_a_rank_that_is_slow_on_the_cpu_is_named_with_its_function(record):
    run = record.run([*record.script(JOB), "slow"])

    ranks, slow = run.report["ranks"], line_of(record.folder / "program.py", "# slow")
    assert (ranks["straggler"]["rank"], ranks["hang"]) == (1, None)
    assert f"program.py:{slow}" in ranks["straggler"]["function"]
    assert ranks["waiting"] == {
        "collectives": 20,
        "waiting_ns": 20 * 3 * 10**7 * 2 // 3,
        "transfer_ns": 20 * 10**5,
    }


@pytest.mark.parametrize("fault", ["skip", "size"])
def test_a_hang_is_explained_while_the_job_runs(record, fault):
    _, path = record.start([*record.script(JOB), fault])
    script = record.folder / "program.py"

    wait_for(lambda: (ranks_of(path) or {}).get("hang"))

    text, stuck = (
        flat(gputime("report", path).stdout),
        f"at program.py:{line_of(script, '# stuck')}.",
    )
    assert "Hang: Collective 20 of a communicator of 3 ranks has not ended." in text
    assert f"Ranks 0 and 2 called all-reduce of 400 bytes {stuck}" in text
    assert {
        "skip": f"Rank 1 never called it, last seen at program.py:{line_of(script, '# elsewhere')}.",
        "size": f"Rank 1 called all-reduce of 800 bytes {stuck} These calls must be the same",
    }[fault] in text


@needs_shared
def test_a_torch_traces_sizes_are_those_in_its_file(load):
    (path,) = (SHARED / "kineto").glob("nccl-metadata*")
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    events = (each for each in json.loads(text)["traceEvents"] if each.get("cat") == "kernel")
    raw = [each["args"] for each in events if "Collective name" in each["args"]]
    element_bytes = {"Float": 4, "Long": 8}

    assert len(raw) == 21
    assert Counter(load(path).rows("SELECT correlation, bytes, ranks FROM collectives")) == Counter(
        (
            each["correlation"],
            each["In msg nelems"] * element_bytes[each["dtype"]],
            each["Group size"],
        )
        for each in raw
    )
