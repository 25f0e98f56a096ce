"""Which CUPTI releases suit which drivers and GPUs."""

from collections.abc import Sequence

from gputime.system.discovery import Version
from gputime.system.probe import Gpu

OLDEST_CUPTI = (11, 8)
LOSES_KERNELS = (12, 4, 127)
OLDEST_DRIVER_FOR = {11: 450, 12: 525, 13: 580}

_RELEASE_OF_API = {
    13: (11, 0), 14: (11, 1), 15: (11, 2), 16: (11, 5), 17: (11, 6), 18: (11, 8), 19: (12, 0),
    20: (12, 2), 21: (12, 3), 22: (12, 4), 23: (12, 5), 24: (12, 6), 26: (12, 8), 27: (12, 9),
    28: (12, 9),
}  # fmt: skip
_RELEASES_SHARING_API: dict[int, list[Version]] = {
    18: [(11, 8), (12, 0), (12, 1)],
    19: [(12, 0), (12, 1)],
}
_OLDEST_GPU_FOR = {11: (3, 5), 12: (5, 0), 13: (7, 5)}
_FIRST_CUPTI_FOR_GPU = {
    (10, 0): (12, 8), (10, 1): (12, 8), (10, 3): (12, 9), (11, 0): (13, 0), (12, 0): (12, 8),
    (12, 1): (12, 9),
}  # fmt: skip


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def cuda_release(number: int) -> Version:
    """10020 is 10.2."""
    return number // 1000, number % 1000 // 10


def cupti_release(api_version: int) -> Version:
    """The oldest release that reports this version."""
    if api_version >= 100_000:
        return api_version // 10_000, api_version // 100 % 100
    return _RELEASE_OF_API.get(api_version, (12, 9) if api_version > 24 else (10,))


def possible_releases(api_version: int, by_files: Version) -> list[Version]:
    """Returns the releases that a CUPTI may be, given its own answer and the names of its files."""
    releases = _RELEASES_SHARING_API.get(api_version, [cupti_release(api_version)])
    agreeing = [each for each in releases if each[: len(by_files)] == by_files[: len(each)]]
    return [max(each, by_files, key=len) for each in agreeing] or releases


def objection(cupti: Version, driver_cuda: Version | None, gpus: Sequence[Gpu]) -> str | None:
    """Why this CUPTI will not do. What an incomplete version leaves open is let through."""
    if not cupti:
        return None
    major = cupti[0]
    if _is_before(cupti, OLDEST_CUPTI):
        return f"it is older than {dotted(OLDEST_CUPTI)}"
    if driver_cuda and major > driver_cuda[0]:
        needed = f" (release {OLDEST_DRIVER_FOR[major]}+)" if major in OLDEST_DRIVER_FOR else ""
        return f"it needs a driver for CUDA {major}{needed}, and this one has {dotted(driver_cuda)}"
    for gpu in gpus:
        chip = f"{gpu.name} (compute capability {dotted(gpu.capability)})"
        if gpu.capability < _OLDEST_GPU_FOR[min(major, max(_OLDEST_GPU_FOR))]:
            return f"CUDA {major} no longer supports {chip}"
        first = _FIRST_CUPTI_FOR_GPU.get(gpu.capability)
        if first and _is_before(cupti, first):
            return f"{chip} needs {dotted(first)} or later"
    return None


def _is_before(version: Version, other: Version) -> bool:
    return version[: len(other)] < other[: len(version)]
