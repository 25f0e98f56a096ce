"""The names behind CUDA's numbers."""

import json
from functools import cache
from pathlib import Path

from gputime.cuda.calls import is_driver_call, plain_name

# By CUPTI's enum values, which nvprof and nsys files use too.
COPY_DIRECTIONS = (
    None, "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP",
)  # fmt: skip
MEMORY_KINDS = (
    None,
    "pageable",
    "pinned",
    "device",
    "array",
    "managed",
    "static",
    "static managed",
)
MIGRATION_CAUSES = ("unknown", "user", "page fault", "prefetch", "eviction", "access counters")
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
# For each kind of record: its fields' names and units here, and CUPTI's units in one of ours.
ENVIRONMENT_GAUGES = {
    1: (("sm_clock", "MHz", 1), ("memory_clock", "MHz", 1)),
    2: (("temperature", "C", 1),),
    3: (("power", "W", 1000), ("power_limit", "W", 1000)),
    4: (("fan", "percent", 1),),
}
_FIRST_AFTER_NVPROF = {"runtime_calls": 487, "driver_calls": 784}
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


@cache
def nvprof_call_id(name: str) -> int | None:
    """Returns nvprof's id for a CUDA function, or None if the last nvprof did not know it."""
    group = "driver_calls" if is_driver_call(name) else "runtime_calls"
    known = (int(id) for id, traced in _ids()[group].items() if plain_name(traced) == name)
    return min((id for id in known if id < _FIRST_AFTER_NVPROF[group]), default=None)
