"""Why counters could not be read, and what to do."""

from gputime.profile.metadata import Problem
from gputime.system.platform_names import IS_WINDOWS

_LINUX_PERMISSION = (
    "Use sudo; in Docker, add `--cap-add=SYS_ADMIN`; or have an administrator put `options nvidia "
    "NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/nvidia-profiling.conf and reboot."
)
_WINDOWS_PERMISSION = (
    "In Windows' NVIDIA Control Panel, allow all users under "
    "Developer > Manage GPU Performance Counters."
)
_TRACED = "The trace is not affected."


def permission_fix(is_wsl: bool) -> str:
    return _WINDOWS_PERMISSION if is_wsl or IS_WINDOWS else _LINUX_PERMISSION


def explain(error: str, is_wsl: bool = False) -> Problem:
    if "PRIVILEGES" in error:
        message = f"No counters: they are for administrators only (ERR_NVGPUCTRPERM). {_TRACED}"
        return Problem("counters_forbidden", message, permission_fix(is_wsl))
    if error.endswith("is missing"):
        return Problem(
            "counters_need_newer_cupti",
            f"No counters: they need CUPTI 12.6.80 or later, and in this one {error}. {_TRACED}",
            "Upgrade it, or the framework that loads it; `gputime doctor` lists the copies.",
        )
    return Problem(
        "counters_failed",
        f"Counters are missing: {error}. {_TRACED}",
        "They need a Volta or later GPU whose counters no other process or tool (DCGM, ncu) is using.",
    )
