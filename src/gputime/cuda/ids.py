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
