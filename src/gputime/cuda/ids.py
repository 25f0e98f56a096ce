"""The names behind CUDA's numbers."""

import json
from functools import cache
from pathlib import Path

from gputime.cuda.calls import is_driver_call

# By CUPTI's enum values, which nvprof and nsys files use too.
COPY_DIRECTIONS = (
    None, "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP",
)  # fmt: skip
MEMORY_KINDS = (None, "pageable", "pinned", "device", "array", "managed", "device", "managed")


@cache
def _ids() -> dict[str, dict[str, str]]:
    ids: dict[str, dict[str, str]] = json.loads(Path(__file__).with_name("ids.json").read_bytes())
    return ids


def error_name(call: str, result: int) -> str:
    group = "driver_errors" if is_driver_call(call) else "runtime_errors"
    return _ids()[group].get(str(result), f"error {result}")


def copy_name(direction: str | None) -> str:
    return f"memcpy {direction}" if direction else "memcpy"
