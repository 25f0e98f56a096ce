"""Rewrites src/gputime/cuda/ids.json from the installed CUDA header wheels.

The names are stored, not read at build time, because profiles are also read where NVIDIA has no
wheels. Run this after raising the pinned headers: python scripts/update_cuda_ids.py
"""

import json
import re
from pathlib import Path

import nvidia.cu13

TARGET = Path(__file__).parents[1] / "src/gputime/cuda/ids.json"
SOURCES = {
    "runtime_calls": ("cupti_runtime_cbid.h", r"CUPTI_RUNTIME_TRACE_CBID_(_*cu\w+)"),
    "driver_calls": ("cupti_driver_cbid.h", r"CUPTI_DRIVER_TRACE_CBID_(cu\w+)"),
    "runtime_errors": ("driver_types.h", r"(cudaError\w+)"),
    "driver_errors": ("cuda.h", r"(CUDA_ERROR_\w+)"),
}


def ids_in_headers() -> dict[str, dict[str, str]]:
    include = Path(next(iter(nvidia.cu13.__path__))) / "include"
    return {
        group: {
            number: name
            for name, number in re.findall(
                rf"^\s*{pattern}\s*=\s*(\d+)", (include / header).read_text(), re.MULTILINE
            )
        }
        for group, (header, pattern) in SOURCES.items()
    }


if __name__ == "__main__":
    TARGET.write_text(json.dumps(ids_in_headers(), indent=0) + "\n")
