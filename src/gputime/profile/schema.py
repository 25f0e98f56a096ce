"""The tables that every source fills. docs/format.md says what the columns mean.

`process` is not stored: it follows from the folder that a file lies in.
"""

from collections.abc import Mapping
from dataclasses import dataclass

_TEXT, _INT, _BIG = "VARCHAR", "INTEGER", "BIGINT"


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, str]
    # Rows that agree on these columns describe one thing. They are merged, the latest value of
    # each column winning.
    key: tuple[str, ...] = ()


_SPAN = {"name": _TEXT, "start_ns": _BIG, "end_ns": _BIG}
_GPU_WORK = _SPAN | {
    "device": _INT,
    "stream": _BIG,
    "correlation": _BIG,
    "context": _BIG,
    "graph": _BIG,
    "graph_node": _BIG,
    "stack": _BIG,
}
_SHAPE = {f"{part}_{axis}": _BIG for part in ("grid", "block") for axis in "xyz"} | {
    "dynamic_shared_bytes": _BIG
}
_READING = {"value": "DOUBLE", "unit": _TEXT, "position": _INT}

TABLES = {
    "kernels": Table(
        _GPU_WORK
        | _SHAPE
        | {
            "static_shared_bytes": _BIG,
            "registers": _INT,
            "local_bytes": _BIG,
            "carveout_percent": _INT,
            "symbol": _TEXT,
            "distorted": "BOOLEAN",
        }
    ),
    "copies": Table(
        _GPU_WORK
        | {
            "bytes": _BIG,
            "direction": _TEXT,
            "source_memory": _TEXT,
            "destination_memory": _TEXT,
            "source_device": _INT,
            "destination_device": _INT,
            "batch_size": _BIG,
            "cause": _TEXT,
            "address": _BIG,
        }
    ),
    "memsets": Table(_GPU_WORK | {"bytes": _BIG, "value": _BIG, "memory": _TEXT}),
    "graphs": Table(_GPU_WORK),
    "calls": Table(
        _SPAN
        | {
            "thread": _BIG,
            "correlation": _BIG,
            "kind": _TEXT,
            "nested": "BOOLEAN",
            "result": _INT,
            "error": _TEXT,
            "stream": _BIG,
            "event": _BIG,
            "stack": _BIG,
            "expects_work": "BOOLEAN",
        }
    ),
    "ranges": Table(
        _SPAN | {"thread": _BIG, "kind": _TEXT, "domain": _TEXT, "depth": _INT, "inputs": _TEXT}
    ),
    "page_faults": Table(
        _SPAN
        | {
            "device": _INT,
            "address": _BIG,
            "faults": _BIG,
            "access": _TEXT,
            "bytes": _BIG,
            "on_cpu": "BOOLEAN",
            "instruction": _BIG,
        }
    ),
    "memory_events": Table(
        _SPAN
        | {
            "memory": _TEXT,
            "device": _INT,
            "address": _BIG,
            "bytes": _BIG,
            "correlation": _BIG,
            "pool_bytes": _BIG,
        }
    ),
    "tensor_events": Table(
        {
            "start_ns": _BIG,
            "device": _INT,
            "address": _BIG,
            "bytes": _BIG,
            "is_free": "BOOLEAN",
            "allocated_bytes": _BIG,
            "stack": _BIG,
        }
    ),
    "collective_calls": Table(
        {
            "name": _TEXT,
            "start_ns": _BIG,
            "thread": _BIG,
            "correlation": _BIG,
            "communicator": _BIG,
            "sequence": _BIG,
            "bytes": _BIG,
            "ranks": _INT,
            "peer": _INT,
        }
    ),
    "openacc": Table(
        _SPAN
        | {
            "thread": _BIG,
            "construct": _TEXT,
            "implicit": "BOOLEAN",
            "file": _TEXT,
            "line": _INT,
            "function": _TEXT,
            "stack": _BIG,
            "subject": _TEXT,
            "bytes": _BIG,
            "gangs": _BIG,
            "workers": _BIG,
            "vector_length": _BIG,
            "device": _INT,
            "context": _BIG,
            "stream": _BIG,
        }
    ),
    "kernel_lines": Table(
        _SPAN
        | {
            "name": _TEXT,
            "file": _TEXT,
            "line": _BIG,
            "text": _TEXT,
            "reason": _TEXT,
            "samples": _BIG,
            "stalled_file": _TEXT,
            "stalled_line": _BIG,
            "unit": _TEXT,
            "excess": "DOUBLE",
            "active_lanes": "DOUBLE",
            "branch_line": _BIG,
        }
    ),
    "metrics": Table({"name": _TEXT, "correlation": _BIG} | _READING),
    "samples": Table(_SPAN | {"device": _INT} | _READING),
    "frames": Table(
        {
            "stack": _BIG,
            "parent": _BIG,
            "file": _TEXT,
            "line": _INT,
            "function": _TEXT,
            "module": _TEXT,
            "address": _BIG,
            "kind": _TEXT,
            "instance": _BIG,
            "domain": _TEXT,
        },
        key=("stack",),
    ),
    "submodules": Table({"parent": _BIG, "instance": _BIG, "name": _TEXT, "type": _TEXT}),
    "generated_lines": Table(
        {
            "generated_file": _TEXT,
            "generated_line": _INT,
            "depth": _INT,
            "file": _TEXT,
            "line": _INT,
            "function": _TEXT,
            "called_attribute": _TEXT,
        }
    ),
    "past_steps": Table({"start_ns": _BIG, "end_ns": _BIG, "steps": _BIG, "total_ns": _BIG}),
    "past_work": Table(
        {
            "start_ns": _BIG,
            "end_ns": _BIG,
            "steps": _BIG,
            "layer": _TEXT,
            "name": _TEXT,
            "count": _BIG,
            "gpu_ns": _BIG,
        }
    ),
    "green_contexts": Table({"context": _BIG, "multiprocessors": _INT}),
    "failed_launches": Table({"name": _TEXT, "correlation": _BIG} | _SHAPE),
    "overheads": Table(_SPAN | {"thread": _BIG}),
    "windows": Table({"start_ns": _BIG, "end_ns": _BIG}),
    "devices": Table(
        {
            "device": _INT,
            "name": _TEXT,
            "uuid": _TEXT,
            "label": _TEXT,
            "compute_major": _INT,
            "compute_minor": _INT,
            "multiprocessors": _INT,
            "warps_per_sm": _INT,
            "blocks_per_sm": _INT,
            "registers_per_sm": _INT,
            "shared_bytes_per_sm": _INT,
            "memory_bytes": _BIG,
            "bandwidth_bytes_per_s": _BIG,
            "l2_bytes": _BIG,
            "copy_engines": _INT,
            "named_ns": _BIG,
        },
        key=("device",),
    ),
    "threads": Table(
        {
            "thread": _BIG,
            "name": _TEXT,
            "system_name": _TEXT,
            "runs_backward": "BOOLEAN",
            "named_ns": _BIG,
        },
        key=("thread",),
    ),
    "streams": Table({"stream": _BIG, "name": _TEXT, "named_ns": _BIG}, key=("stream",)),
}

# What a launcher's sampler stores. Users see these rows in `host_samples`, `frames` and `processes`.
SAMPLER_TABLES = {
    "sample_runs": Table(
        {
            "pid": _BIG,
            "thread": _BIG,
            "start_ns": _BIG,
            "end_ns": _BIG,
            "count": _INT,
            "stack": _BIG,
            "state": _TEXT,
            "holds_gil": "BOOLEAN",
            "is_gone": "BOOLEAN",
        }
    ),
    "sampled_frames": Table({"pid": _BIG, **TABLES["frames"].columns}),
    "sampled_processes": Table(
        {"pid": _BIG, "parent_pid": _BIG, "start_ns": _BIG, "command": _TEXT}
    ),
}
STORED_TABLES = TABLES | SAMPLER_TABLES
THREAD_STATES = ("running", "gil", "garbage_collection", "file_io", "blocked")

GPU_WORK_TABLES = {"kernel": "kernels", "copy": "copies", "memset": "memsets", "graph": "graphs"}
