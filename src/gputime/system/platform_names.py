"""What Linux and Windows call the same things."""

import sys

IS_WINDOWS = sys.platform == "win32"

DRIVER = "nvcuda.dll" if IS_WINDOWS else "libcuda.so.1"
NVML = "nvml.dll" if IS_WINDOWS else "libnvidia-ml.so.1"
CUPTI_PATTERN = "cupti64_*.dll" if IS_WINDOWS else "libcupti.so*"
BESIDE_CUPTI = (
    ("nvperf_host.dll", "nvperf_target.dll")
    if IS_WINDOWS
    else ("libnvperf_host.so", "libnvperf_target.so")
)
LIBRARY_SUFFIX = ".dll" if IS_WINDOWS else ".so"
LIBRARY_PATH = "PATH" if IS_WINDOWS else "LD_LIBRARY_PATH"


def unset_command(variable: str) -> str:
    return f"Remove-Item Env:{variable}" if IS_WINDOWS else f"unset {variable}"
