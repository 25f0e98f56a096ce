"""Schemas and oddities that no sample file has."""

import sqlite3
import struct
from contextlib import closing

from gputime.importers import sqlite_source

PREFIX = "CUPTI_ACTIVITY_KIND_"


def database(path, **tables):
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, rows in tables.items():
            table = PREFIX + name if name.isupper() and name != "NVTX_EVENTS" else name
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
