"""nvprof and Nsight Systems both name their tables and columns after CUPTI's structs."""

import uuid
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gputime.importers.sqlite_source import SqliteSource
from gputime.profile.columns import Columns, Numbers, Texts, row_count

PREFIX = "CUPTI_ACTIVITY_KIND_"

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
CALL = TIMES | {"correlation": "correlationId", "result": "returnValue"}


def complete_batches(
    source: SqliteSource, table: str, columns: Mapping[str, str], required: Sequence[str]
) -> Iterator[dict[str, Numbers]]:
    for rows in source.batches(table, columns):
        if not rows.keys() >= {*TIMES, *required}:
            source.is_damaged = True
        elif row_count(rows):
            ids = rows.keys() & {"correlation", "graph", "graph_node"}  # CUPTI's 0 means "none"
            yield rows | {name: np.ma.masked_equal(rows[name], 0) for name in ids}


def memories(rows: Mapping[str, Numbers], kinds: Sequence[str | None]) -> Columns:
    return {
        name: Texts.from_enum(rows[kind], kinds) for name, kind in _MEMORIES.items() if kind in rows
    }


def gpu_uuid(stored: object) -> str | None:
    if isinstance(stored, bytes) and len(stored) == 16:
        stored = str(uuid.UUID(bytes=stored))
    return f"GPU-{stored}" if isinstance(stored, str) and stored else None
