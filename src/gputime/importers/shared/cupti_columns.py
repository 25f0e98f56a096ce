"""The columns that nvprof and Nsight Systems share, since both name them after CUPTI's structs."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from gputime.importers.shared.sqlite_source import SqliteSource
from gputime.profile.columns import Column, Columns, Numbers, Texts, row_count
from gputime.profile.cupti_enums import with_kinds_named

PREFIX = "CUPTI_ACTIVITY_KIND_"
INSTANT, START, END = 1, 2, 4  # a marker's flags
PROCESS, THREAD, DEVICE, STREAM = 1, 2, 3, 5  # what a marker or a name belongs to

TIMES = {"start_ns": "start", "end_ns": "end"}
GPU_WORK = TIMES | {
    "device": "deviceId",
    "stream": "streamId",
    "correlation": "correlationId",
    "context": "contextId",
    "graph": "graphId",
    "graph_node": "graphNodeId",
}
KERNEL = (
    GPU_WORK
    | {f"{part}_{axis}": part + axis.upper() for part in ("grid", "block") for axis in "xyz"}
    | {
        "registers": "registersPerThread",
        "static_shared_bytes": "staticSharedMemory",
        "dynamic_shared_bytes": "dynamicSharedMemory",
        "local_bytes": "localMemoryPerThread",
    }
)
COPY = GPU_WORK | {
    "bytes": "bytes",
    "copy_kind": "copyKind",
    "source_kind": "srcKind",
    "destination_kind": "dstKind",
    "source_device": "srcDeviceId",
    "destination_device": "dstDeviceId",
    "batch_size": "copyCount",
}
MEMSET = GPU_WORK | {"bytes": "bytes", "value": "value"}
_MEMORIES = {
    "memory": "memory_kind",
    "source_memory": "source_kind",
    "destination_memory": "destination_kind",
}
MEMORY_EVENT = {
    "operation_kind": "memoryOperationType",
    "device": "deviceId",
    "address": "address",
    "bytes": "bytes",
    "correlation": "correlationId",
}
OPENACC_TABLES = ("OPENACC_DATA", "OPENACC_LAUNCH", "OPENACC_OTHER")
OPENACC = TIMES | {
    "event_kind": "eventKind",
    "construct_kind": "parentConstruct",
    "implicit": "implicit",
    "line": "lineNo",
    "bytes": "bytes",
    "gangs": "numGangs",
    "workers": "numWorkers",
    "vector_length": "vectorLength",
    "device": "cuDeviceId",
    "context": "cuContextId",
    "stream": "cuStreamId",
    "file_id": "srcFile",
    "function_id": "funcName",
    "variable_id": "varName",
    "kernel_id": "kernelName",
}
CALL = TIMES | {"correlation": "correlationId", "result": "returnValue"}


def complete_batches(
    source: SqliteSource, table: str, columns: Mapping[str, str], required: Sequence[str]
) -> Iterator[dict[str, Numbers]]:
    """Yields a table's rows. If it lacks a time or a required column, marks the file as damaged."""
    for rows in source.batches(table, columns):
        if not rows.keys() >= {*(TIMES.keys() & columns.keys()), *required}:
            source.is_damaged = True
        elif row_count(rows):
            ids = rows.keys() & {"correlation", "graph", "graph_node"}  # CUPTI's 0 means "none"
            yield rows | {name: np.ma.masked_equal(rows[name], 0) for name in ids}


def memories(rows: Mapping[str, Numbers], kinds: Sequence[str | None]) -> Columns:
    return {
        name: Texts.from_enum(rows[kind], kinds) for name, kind in _MEMORIES.items() if kind in rows
    }


def openacc_events(rows: Mapping[str, Numbers], texts: Callable[[Numbers], Texts]) -> Columns:
    ids = {
        "file_id": "file",
        "function_id": "function",
        "variable_id": "subject",
        "kernel_id": "subject",
    }
    named: dict[str, Column] = {ours: texts(rows[id]) for id, ours in ids.items() if id in rows}
    if "line" in rows:
        named["line"] = np.ma.masked_less_equal(rows["line"], 0)
    return with_kinds_named("openacc", {**rows, **named})


def gpu_uuid(stored: object) -> str | None:
    if isinstance(stored, bytes) and len(stored) == 16:
        stored = str(uuid.UUID(bytes=stored))
    return f"GPU-{stored}" if isinstance(stored, str) and stored else None
