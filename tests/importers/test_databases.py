"""Schemas and oddities that no sample file has."""

import sqlite3
import struct
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from gputime.errors import GputimeError
from gputime.importers.shared import sqlite_source

PREFIX = "CUPTI_ACTIVITY_KIND_"


def database(path, **tables):
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, rows in tables.items():
            is_cuptis = name.isupper() and not name.endswith(("_EVENTS", "_ENTRIES"))
            table = PREFIX + name if is_cuptis else name
            connection.execute(f"CREATE TABLE {table} ({', '.join(map(repr, rows[0]))})")
            marks = ", ".join("?" * len(rows[0]))
            connection.executemany(
                f"INSERT INTO {table} VALUES ({marks})", [list(row.values()) for row in rows]
            )
    return path


def global_id(pid, thread=0):
    return 1 << 48 | pid << 24 | thread


def strings(key, *values):
    return [{key: place, "value": value} for place, value in enumerate(values, 1)]


def test_nsys_processes_that_repeat_correlation_ids_stay_apart(tmp_path, load, monkeypatch):
    monkeypatch.setattr(sqlite_source, "_ROWS_A_PIECE", 1)
    launch = {"start": 10, "end": 20, "correlationId": 1, "nameId": 1, "returnValue": 0}
    run = {"start": 30, "correlationId": 1, "shortName": 2, "deviceId": 0}
    event = {"start": 5, "end": 25, "eventType": 59, "text": None, "textId": 3, "domainId": 0}
    file = load(
        database(
            tmp_path / "old.sqlite",
            StringIds=strings("id", "cudaLaunchKernel_v7000", "scale", "step"),
            RUNTIME=[launch | {"globalTid": global_id(pid, 9)} for pid in (40, 41)],
            KERNEL=[run | {"end": 30 + pid, "globalPid": global_id(pid)} for pid in (40, 41)],
            NVTX_EVENTS=[
                event | {"globalTid": global_id(41, 9)},
                event
                | {"end": None, "text": "open", "textId": None, "globalTid": global_id(40, 9)},
            ],
        )
    )

    assert {row["name"]: (row["total_ns"], row["gpu_ns"]) for row in file.report["ranges"]} == {
        "step": (20, 41),
        "open": (None, 40),
    }
    assert file.rows("SELECT DISTINCT name, grid_x FROM kernels") == [("scale", None)]
    assert file.report["capture"]["complete"]


def test_nvprof_metric_runs_markers_errors_and_negative_thread_ids(tmp_path, load):
    thread = struct.pack("<III", 40, 2**32 - 5, 0)
    marker = {"id": 1, "objectId": thread}
    file = load(
        database(
            tmp_path / "run.nvvp",
            StringTable=strings("_id_", "_Z5scalev", "step"),
            KERNEL=[{"start": 130, "end": 170, "name": 1}, {"start": 0, "end": 0, "name": 1}],
            RUNTIME=[
                {
                    "cbid": 20,
                    "start": 110,
                    "end": 120,
                    "processId": 40,
                    "threadId": -5,
                    "returnValue": 2,
                }
            ],
            MARKER=[
                marker | {"flags": 4, "timestamp": 200, "name": 0},
                marker | {"flags": 2, "timestamp": 100, "name": 2},
            ],
        )
    )

    assert file.rows("SELECT name, start_ns, end_ns FROM kernels ORDER BY ALL") == [
        ("scale()", 30, 70),
        ("scale()", None, None),
    ]
    assert file.rows("SELECT name, error, thread FROM calls") == [
        ("cudaMalloc", "cudaErrorMemoryAllocation", 2**32 - 5)
    ]
    assert file.rows("SELECT name, start_ns, end_ns, thread FROM ranges") == [
        ("step", 0, 100, 2**32 - 5)
    ]
    assert list(file.problems) == ["untimed"]


OPENACC = {
    "start": 10,
    "end": 90,
    "eventKind": 9,
    "parentConstruct": 1,
    "lineNo": 21,
    "srcFile": 2,
    "funcName": 3,
}
MEMORY_SQL = """
    SELECT name, end_ns - start_ns, device, faults, bytes FROM page_faults
    UNION ALL SELECT name, end_ns - start_ns, device, NULL, bytes FROM allocations ORDER BY ALL
"""


def test_nvprofs_unified_memory_allocations_and_openacc(tmp_path, load):
    counter = {
        "counterKind": 0,
        "value": 0,
        "start": 40,
        "end": 0,
        "address": 4096,
        "srcId": 0,
        "dstId": 0,
        "flags": 0,
    }
    block = {"memoryKind": 3, "address": 1 << 20, "bytes": 500, "start": 5, "end": 0, "deviceId": 1}
    file = load(
        database(
            tmp_path / "managed.nvvp",
            StringTable=strings("_id_", "k", "a.c", "main"),
            CONCURRENT_KERNEL=[
                {"start": 30, "end": 80, "name": 1, "deviceId": 1, "correlationId": 1}
            ],
            DRIVER=[
                {
                    "start": 20,
                    "end": 25,
                    "cbid": 307,
                    "processId": 4,
                    "threadId": -2,
                    "correlationId": 1,
                }
            ],
            UNIFIED_MEMORY_COUNTER=[
                counter | {"counterKind": 1, "value": 4096, "end": 50, "dstId": 1, "flags": 2},
                counter | {"counterKind": 3, "value": 0x400DEAD},
                counter | {"counterKind": 4, "value": 7, "end": 60, "srcId": 1},
                counter | {"counterKind": 5, "value": 4096},
            ],
            MEMORY=[block, block | {"address": 2 << 20, "bytes": 300, "end": 95}],
            OPENACC_OTHER=[OPENACC | {"cuThreadId": -2}],
        )
    )

    assert file.rows(MEMORY_SQL) == [
        ("CPU page fault", 0, None, 1, None),
        ("GPU page fault", 20, 1, 7, None),
        ("device", 90, 1, None, 300),
        ("device", None, 1, None, 500),
        ("thrashing", 0, None, None, 4096),
    ]
    assert [tuple(each.values()) for each in file.report["unified_memory"]["kernels"]] == [
        ("k", 1, 50, 20, 1, 4096)
    ]
    assert (
        file.report["memory"][0]["peak_bytes"],
        file.report["memory"][0]["never_freed_bytes"],
    ) == (800, 500)
    assert [(each["name"], each["device_ns"]) for each in file.report["openacc"]] == [
        ("a.c:21 compute", 50)
    ]
    assert file.problems == {}


def test_nsys_page_faults_allocations_and_openacc(tmp_path, load):
    here = {"start": 40, "globalPid": global_id(4), "address": 4096}
    block = here | {"deviceId": 0, "bytes": 300, "memKind": 2, "memoryOperationType": 0}
    file = load(
        database(
            tmp_path / "managed.sqlite",
            StringIds=strings("id", "k", "a.c", "main"),
            KERNEL=[
                {"start": 30, "end": 80, "shortName": 1, "deviceId": 0, "globalPid": global_id(4)}
            ],
            CUDA_UM_CPU_PAGE_FAULT_EVENTS=[here],
            CUDA_UM_GPU_PAGE_FAULT_EVENTS=[
                here | {"end": 60, "deviceId": 0, "numberOfPageFaults": 7}
            ],
            CUDA_GPU_MEMORY_USAGE_EVENTS=[block, block | {"start": 70, "memoryOperationType": 1}],
            OPENACC_OTHER=[OPENACC | {"globalTid": global_id(4, 9), "nameId": 1}],
        )
    )

    assert file.rows(MEMORY_SQL) == [
        ("CPU page fault", 0, None, 1, None),
        ("GPU page fault", 20, 0, 7, None),
        ("device", 30, 0, None, 300),
    ]
    assert [(each["name"], each["elapsed"]["total_ns"]) for each in file.report["openacc"]] == [
        ("a.c:21 compute", 80)
    ]
    assert file.problems == {}


def test_nvprofs_metrics_are_read_where_their_ids_are_known(tmp_path, load):
    file = load(
        database(
            tmp_path / "metrics.nvvp",
            StringTable=strings("_id_", "k"),
            KERNEL=[{"start": 30, "end": 80, "name": 1, "deviceId": 0, "correlationId": 1}],
            METRIC=[
                {"id": id, "value": struct.pack("<d", 0.75), "correlationId": 1}
                for id in (19923062, 7)
            ],
        )
    )

    (kernel,) = file.report["counters"]["kernels"]
    assert kernel["metrics"] == {
        "achieved_occupancy": {"unit": None, "mean": 0.75, "min": 0.75, "max": 0.75}
    }
    assert "unknown_counters" in file.notes


@pytest.mark.parametrize(
    ("path", "place"),
    [
        (PurePosixPath("/runs/a?.nvvp"), "///runs/a%3F.nvvp"),
        (PureWindowsPath(r"C:\runs\a.nvvp"), "///C:/runs/a.nvvp"),
        (PureWindowsPath(r"\\server\runs\a.nvvp"), "////server/runs/a.nvvp"),
    ],
)
def test_a_path_of_any_system_becomes_a_uri_with_no_host(path, place):
    assert sqlite_source.read_only_uri(path) == f"file:{place}?mode=ro&immutable=1"


def test_a_file_too_damaged_to_read_is_not_left_open(tmp_path, monkeypatch):
    (path := tmp_path / "bad.sqlite").write_bytes(b"SQLite format 3\0" + b"x" * 4096)
    opened, connect = [], sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda *a, **k: opened.append(connect(*a, **k)) or opened[-1]
    )
    with pytest.raises(GputimeError, match="too damaged"):
        sqlite_source.SqliteSource(path)

    (connection,) = opened
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        connection.execute("SELECT 1")
