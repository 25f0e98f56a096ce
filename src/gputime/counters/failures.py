"""Why counters could not be read, and what to do."""

from gputime.profile.metadata import Problem

PERMISSION_FIX = (
    "Use sudo; in Docker, add `--cap-add=SYS_ADMIN`; or have an administrator put `options nvidia "
    "NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/nvidia-profiling.conf and reboot."
)
WSL_PERMISSION_FIX = (
    "In Windows' NVIDIA Control Panel, allow all users under "
    "Developer > Manage GPU Performance Counters."
)
_TRACED = "The trace is not affected."


def explain(error: str, is_wsl: bool = False) -> Problem:
    if "PRIVILEGES" in error:
        message = f"No counters: they are for administrators only (ERR_NVGPUCTRPERM). {_TRACED}"
        return Problem(
            "counters_forbidden", message, WSL_PERMISSION_FIX if is_wsl else PERMISSION_FIX
        )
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
