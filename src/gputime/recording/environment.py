"""The variables through which the launcher speaks to the collector."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import gputime
from gputime.errors import GputimeError
from gputime.profile.metadata import Invocation
from gputime.system.conflicts import INJECTION_VARIABLES
from gputime.system.platform_names import IS_WINDOWS, LIBRARY_SUFFIX

# Ray and similar launchers pass on only the variables that look like CUDA's, so each setting has
# two names. The first wins.
_PREFIXES = ("GPUTIME_", "CUDA_GPUTIME_")


def setting_variables(settings: Mapping[str, object]) -> dict[str, str]:
    """Leaves out the settings that are 0 or empty, which the collector assumes by itself."""
    return {
        prefix + name: str(value)
        for name, value in settings.items()
        for prefix in _PREFIXES
        if value
    }


def inherited_setting(name: str) -> str | None:
    """Returns what the launcher that records this process has set."""
    return next(filter(None, (os.environ.get(prefix + name) for prefix in _PREFIXES)), None)


def native_library(name: str) -> Path | None:
    paths = (
        Path(folder, "native", f"libgputime_{name}{LIBRARY_SUFFIX}") for folder in gputime.__path__
    )
    return next((path for path in paths if path.is_file()), None)


def find_collector() -> Path:
    if sys.platform not in ("linux", "win32"):
        raise GputimeError(
            "Recording needs Linux or Windows; on this system gputime only reads profiles.",
            "Record on the machine with the GPU, copy the profile here, and run `gputime report`.",
        )
    if not (collector := native_library("collector")):
        raise GputimeError(
            "This gputime was installed with no C++ compiler, so it only reads profiles.",
            "Install its wheel for Windows, which `make wheels` builds on Linux."
            if IS_WINDOWS
            else "Install g++, then install gputime again with `pip install --force-reinstall "
            "--no-cache-dir .` in its checkout.",
        )
    return collector


def users_environment() -> dict[str, str]:
    """Ours, without the LC_CTYPE that Python sets for itself in the C locale."""
    environment = dict(os.environ)
    with suppress(OSError):
        if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
            environment.pop("LC_CTYPE", None)
    return environment


def collector_variables(
    collector: Path, cupti: Path | None, profile: Path, origin_unix_ns: int, invocation: Invocation
) -> dict[str, str]:
    options = invocation.options
    settings = {
        "PROFILE": profile,
        "LAUNCHER": invocation.id,
        "LAUNCHER_PID": invocation.pid,
        "CUPTI": cupti,
        "ORIGIN_UNIX_NS": origin_unix_ns,
        "LAUNCHED_UNIX_NS": origin_unix_ns + invocation.start_ns,
        "CALLS": options.calls,
        "STACKS": options.stacks,
        "OPERATOR_HOOK": options.operators and Path(__file__).with_name("operator_hook.py"),
        "MEMORY_HOOK": Path(__file__).with_name("memory_hook.py"),
        "TENSORS": int(options.memory),
        "PAUSED": int(options.paused),
        "DELAY_NS": options.delay_ns,
        "DURATION_NS": options.duration_ns,
        "EVERY_NS": options.every_ns,
        "SEGMENT_NS": options.segment_ns,
        "RANGE": options.range,
        "RANGE_SKIP": options.range_skip,
        "RANGE_COUNT": options.range_count,
        "MAX_BYTES": options.max_bytes,
        "SAMPLE_GPU": int(options.sample_gpu or options.sample_gauges),
        "SERIAL_KERNELS": int(options.serial_kernels),
        "DEVICE_BUFFER_BYTES": options.device_buffer_bytes,
    }
    ours = setting_variables(settings)
    if not IS_WINDOWS:
        openacc_tools = filter(None, (os.environ.get("ACC_PROFLIB"), str(collector)))
        ours["ACC_PROFLIB"] = ";".join(openacc_tools)
    return ours | dict.fromkeys(INJECTION_VARIABLES, str(collector))
