"""The peak rates in NVIDIA's data sheets, for dense matrices, and which GPUs have tensor cores."""

import re

_PRECISIONS = ("fp64", "fp32", "tf32", "16-bit", "8-bit")
# In TFLOP/s, with fp64 on tensor cores where there are such. The first name that matches counts.
_PEAKS: dict[str, tuple[float | None, ...]] = {
    r"\bGB200": (40, 80, 1250, 2500, 5000),
    r"\bB200": (37, 75, 1125, 2250, 4500),
    r"\bH[12]00 NVL": (60, 60, 417, 835, 1670),
    r"\bH100 PCIe": (51, 51, 378, 756, 1513),
    r"\bG?H[12]00\b": (67, 67, 494.7, 989.4, 1979),
    r"\bA[18]00\b": (19.5, 19.5, 156, 312, 624),
    r"\bL40S\b": (None, 91.6, 183, 362, 733),
    r"\bL4\b": (None, 30.3, 60, 121, 242),
    r"\bA10\b": (None, 31.2, 62.5, 125, 250),
    r"\bA40\b": (None, 37.4, 74.8, 149.7, 299.3),
    r"\bV100-SXM": (7.8, 15.7, None, 125, None),
    r"\bV100-PCIE": (7, 14, None, 112, None),
    r"\bT4\b": (None, 8.1, None, 65, 130),
    r"RTX 4090$": (None, 82.6, 82.6, 165.2, 330.3),
    r"RTX 3090$": (None, 35.6, 35.6, 71, 284),
}
# These Turing GPUs have none, and other vendors' GPUs state a compute capability too.
_WITHOUT_TENSOR_CORES = re.compile(r"GTX|\bMX\d|\bT\d{3,4}\b|AMD|Radeon|Instinct|Intel")
_DTYPES = {
    "float64": "fp64",
    "float32": "fp32",
    "float16": "16-bit",
    "bfloat16": "16-bit",
    "int8": "8-bit",
}


def precision_of(dtype: str, uses_tf32: bool) -> str | None:
    if dtype == "float32" and uses_tf32:
        return "tf32"
    return "8-bit" if dtype.startswith("float8") else _DTYPES.get(dtype)


def peak_flops_per_s(gpu_name: str | None, precision: str | None) -> float | None:
    """Returns None for a GPU that is not listed, and for a MIG instance, which has only a part of one."""
    if not gpu_name or not precision or "MIG" in gpu_name:
        return None
    peaks = next((each for name, each in _PEAKS.items() if re.search(name, gpu_name)), None)
    peak = peaks[_PRECISIONS.index(precision)] if peaks else None
    return peak and peak * 1e12


def has_tensor_cores(gpu_name: str | None, compute_major: int | None) -> bool:
    """Returns False also if that is not known."""
    if not compute_major or _WITHOUT_TENSOR_CORES.search(gpu_name or ""):
        return False
    return compute_major >= 8 or (compute_major == 7 and bool(gpu_name))


def speed_up_over_fp32(gpu_name: str | None, precision: str) -> float | None:
    fast, plain = (peak_flops_per_s(gpu_name, each) for each in (precision, "fp32"))
    return fast / plain if fast and plain else None
