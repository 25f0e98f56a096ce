"""The payloads of NCCL's ranges, as nsys exports them."""

import random
import shutil
import sqlite3
import struct
import subprocess
from collections import Counter
from contextlib import closing

import pytest

from tests.building import TESTS, build, cxx_flags
from tests.importers.test_databases import database, global_id, strings
from tests.profiles import SHARED, needs_shared

TWO_GPUS = SHARED / "nsys-sqlite/2026.2-2gpu-nccl-nvtx.sqlite"
CALLS = "SELECT name, communicator, bytes, ranks, sequence FROM collective_calls ORDER BY start_ns"


def notes(file):
    return [each["id"] for each in file.report["capture"]["notes"]]


@pytest.mark.skipif(not shutil.which("nsys"), reason="no nsys on PATH")
def test_each_form_that_nsys_writes_has_the_sizes(tmp_path, load):
    def nsys(*arguments):
        return subprocess.run(["nsys", *arguments], cwd=tmp_path, capture_output=True, timeout=120)

    source = TESTS / "programs/nccl_without_cuda.cpp"
    program = build(
        source.stem, [source], *cxx_flags(), "-ldl", headers=[TESTS / "double/nccl.cpp"]
    )
    nsys("profile", "-t", "nvtx", "-s", "none", "--cpuctxsw", "none", "-o", "run", program)
    if not (tmp_path / "run.nsys-rep").exists():
        pytest.skip("this nsys cannot record here")
    nsys("export", "-t", "sqlite", "--include-json", "true", "-o", "json.sqlite", "run.nsys-rep")
    nsys("export", "-t", "sqlite", "-o", "plain.sqlite", "run.nsys-rep")

    for name in ("run.nsys-rep", "json.sqlite"):
        file = load(tmp_path / name)
        assert file.rows(CALLS) == [
            ("ncclCommInitRank", 2**62 - 1, None, 8, None),
            ("ncclAllReduce", 2**62 - 1, 4096, None, 0),
            ("ncclSend", 2, 30, None, None),
            ("ncclAllGather", 2**62 - 1, 1 << 33, None, 1),
        ]
        assert "no_collective_sizes" not in notes(file)
    assert "no_collective_sizes" in notes(load(tmp_path / "plain.sqlite"))


@needs_shared
def test_payloads_in_nccls_own_schemas_reach_their_kernels(tmp_path, load):
    """The file was exported without payloads, so the test fills them in."""
    path = shutil.copyfile(TWO_GPUS, tmp_path / "filled.sqlite")
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, schema, size in (("ncclSend", 16777225, 300), ("ncclRecv", 16777226, 100)):
            connection.execute(
                "UPDATE NVTX_EVENTS SET binaryData = ? WHERE textId IN (SELECT id FROM StringIds WHERE value = ?)",
                [struct.pack("<4Q2Qi4x", 1, schema, 24, 32, 40, size, 1), name],
            )
    plain, filled = load(TWO_GPUS), load(path)

    launched = plain.count("collectives JOIN calls USING (process, correlation)")
    assert Counter(filled.rows("SELECT name, bytes FROM collectives WHERE end_ns NOT NULL")) == {
        ("send", 300): 2 * launched,
        ("receive", 100): 2 * launched,
        ("send or receive", None): 2,  # each process launched one before the file begins
    }
    assert filled.rows("SELECT DISTINCT communicator, peer FROM collective_calls") == [(10, 1)]
    total_ns = [sum(row["ns"] for row in each.report["collectives"]) for each in (plain, filled)]
    assert total_ns[1] == pytest.approx(total_ns[0], rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_damaged_payloads_cost_only_the_sizes(tmp_path, load, seed):
    chance = random.Random(seed)
    odd = [None, -1, 0, 1, 5, 8, 18, 22, 2**63 - 1, 1.5, "x", b"\0"]
    names = ["NCCL communicator ID", "Message size [bytes]", "No. of ranks", "Peer rank"]
    entries = [
        {"domainId": 1, "schemaId": schema, "name": chance.choice([*names, *names, *odd])}
        | {"idx": chance.choice([index] * 30 + odd), "type": chance.choice([18, 5] * 20 + odd)}
        | {"offset": chance.choice([None] * 20 + odd)}
        for schema in range(20)
        for index in range(4)
    ]

    def payload():
        head = struct.pack("<4Q", 1, chance.randrange(20), chance.choice([0, 24, 2**64 - 1]), 32)
        values = ",".join(
            f'"{each}":{chance.choice(["1", "-1", "1e99", "9" * 30, "[", "null", "true"])}'
            for each in names
        )
        blob = (head + bytes(chance.choices([0, 0, 0, 255], k=32)))[: chance.randrange(100)]
        return {
            "binaryData": chance.choice([blob] * 20 + odd),
            "jsonText": chance.choice([f"{{{values}}}"] * 20 + odd),
        }

    event = {"eventType": 59, "text": "ncclAllReduce", "globalTid": global_id(4, 4)}
    file = load(
        database(
            tmp_path / "odd.sqlite",
            StringIds=strings("id", "scale"),
            KERNEL=[{"start": 1, "end": 9, "shortName": 1, "globalPid": global_id(4)}],
            NVTX_EVENTS=[event | {"start": at, "end": at} | payload() for at in range(1, 301)],
            NVTX_PAYLOAD_SCHEMA_ENTRIES=entries,
        )
    )

    assert (file.count("ranges"), file.count("kernels")) == (300, 1)
    assert 0 < file.count("collective_calls") < 300
    assert file.count("collective_calls WHERE least(communicator, bytes, ranks, peer) < 0") == 0
    assert file.report["capture"]["complete"]
