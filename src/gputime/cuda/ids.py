"""The names behind CUDA's numbers."""

import json
from functools import cache
from pathlib import Path

from gputime.cuda.calls import is_driver_call, plain_name

# By CUPTI's enum values, which nvprof and nsys files use too.
COPY_DIRECTIONS = (
    None, "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP",
)  # fmt: skip
MEMORY_KINDS = (None, "pageable", "pinned", "device", "array", "managed", "device", "managed")
MIGRATION_CAUSES = ("unknown", "user", "page fault", "prefetch", "eviction", "access counters")
ALLOCATED_KINDS = (*MEMORY_KINDS[:6], "static", "static managed")
MEMORY_OPERATIONS = (None, "allocate", "free")
MIGRATION_COUNTERS = {1: "HtoD", 2: "DtoH", 8: "DtoD"}
FAULT_COUNTERS = {
    3: "CPU page fault", 4: "GPU page fault", 5: "thrashing", 6: "throttling", 7: "remote map",
}  # fmt: skip
FAULT_ACCESSES = (None, "read", "write", "atomic", "prefetch")
OPENACC_EVENTS = (
    None, "device_init", "device_shutdown", "runtime_shutdown", "enqueue_launch", "enqueue_upload",
    "enqueue_download", "wait", "implicit_wait", "compute_construct", "update", "enter_data",
    "exit_data", "create", "delete", "alloc", "free",
)  # fmt: skip
OPENACC_CONSTRUCTS = (
    None, "parallel", "kernels", "loop", "data", "enter_data", "exit_data", "host_data", "atomic",
    "declare", "init", "shutdown", "set", "update", "routine", "wait", "runtime_api", "serial",
)  # fmt: skip
OVERHEAD_NAMES = {
    1: "JIT compilation",
    2 << 16: "profiler",
    3 << 16: "profiler",
    4 << 16: "module loading",
    5 << 16: "module loading",
    6 << 16: "launch queue full",
}


@cache
def _ids() -> dict[str, dict[str, str]]:
    ids: dict[str, dict[str, str]] = json.loads(Path(__file__).with_name("ids.json").read_bytes())
    return ids


def error_name(call: str, result: int) -> str:
    group = "driver_errors" if is_driver_call(call) else "runtime_errors"
    return _ids()[group].get(str(result), f"error {result}")


def call_name(is_runtime: bool, callback_id: int) -> str:
    api = "runtime" if is_runtime else "driver"
    return plain_name(_ids()[f"{api}_calls"].get(str(callback_id), f"{api} call {callback_id}"))
