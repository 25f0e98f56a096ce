"""Checks of the driver, the GPUs and their surroundings. None of them runs anything on a GPU."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gputime.counters.failures import permission_fix
from gputime.doctor.check import Check
from gputime.system import conflicts
from gputime.system.choice import Choice
from gputime.system.compatibility import OLDEST_CUPTI, cuda_release, dotted
from gputime.system.places import Machine, under
from gputime.system.platform_names import DRIVER, unset_command
from gputime.units import counted

_CAP_SYS_ADMIN, _CAP_PERFMON = 21, 38
_CONTAINER_FILES = {
    ".dockerenv": "Docker",
    "run/.containerenv": "Podman",
    ".singularity.d": "Apptainer",
}
_OTHER_TOOLS = re.compile(
    r"libToolsInjection|libnsys|libcuda-injection|libcupti|libTAU|libhpcrun|libscorep"
)
_COUNTER_HOLDERS = ("nv-hostengine", "dcgm-exporter")


def driver_checks(choice: Choice) -> Iterator[Check]:
    driver, problem = choice.driver, choice.problem
    cuda = f"CUDA {dotted(cuda_release(driver.cuda))}"
    if problem and problem.id != "no_cupti":
        found = driver.error or (cuda if problem.id == "old_driver" else driver.path)
        yield Check.of(
            problem,
            "failure",
            found,
            f"the driver's {DRIVER}, for CUDA {OLDEST_CUPTI[0]}.0 or later",
        )
        return
    release = f" {choice.gpus.release}" if choice.gpus.release else ""
    yield Check("driver", "ok", f"Driver{release}, for {cuda}: {driver.path}")
    for gpu, count in Counter(choice.gpus.gpus).items():
        yield Check(
            "gpu", "ok", f"{count} × {gpu.name}, compute capability {dotted(gpu.capability)}"
        )
        if gpu.mig:
            yield Check(
                "mig",
                "info",
                "MIG is on: tracing works, and counters shared between instances do not.",
            )
    if problem:
        found = (
            f"{counted(len(choice.verdicts), 'copy', 'copies')}, none suitable"
            if choice.verdicts
            else "no CUPTI"
        )
        yield Check.of(
            problem,
            "failure",
            found,
            f"CUPTI {dotted(OLDEST_CUPTI)} or later, no newer than {cuda}'s major release",
        )


def surroundings_checks(machine: Machine, choice: Choice) -> Iterator[Check]:
    environment = machine.environment
    for problem in conflicts.other_injections(environment):
        yield Check.of(problem, "failure", "another tool's injection", "none")
    for name, problem in conflicts.variables_left_out(environment).items():
        yield Check.of(problem, "warning", f"{name}={environment[name]}", "unset")
    if _OTHER_TOOLS.search(preloaded := environment.get("LD_PRELOAD", "")):
        message = "LD_PRELOAD loads another profiler, which may take CUPTI first."
        yield Check(
            "preloaded_tool",
            "warning",
            message,
            preloaded,
            "no profiler",
            "Run `unset LD_PRELOAD`.",
        )
    if environment.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        found = repr(environment["CUDA_VISIBLE_DEVICES"])
        fix = f"Run `{unset_command('CUDA_VISIBLE_DEVICES')}`."
        yield Check(
            "gpus_hidden",
            "failure",
            "CUDA_VISIBLE_DEVICES hides every GPU.",
            found,
            "a GPU's number",
            fix,
        )
    for stub in under(machine.folders("LD_LIBRARY_PATH"), "libcuda.so*"):
        if stub.parent.name == "stubs" and not (
            choice.problem and choice.problem.id == "stub_driver"
        ):
            message = "A stub of the driver is on the library path, where a program may load it by mistake."
            fix = f"Take {stub.parent} out of LD_LIBRARY_PATH."
            yield Check("stub_on_path", "warning", message, str(stub), "the real driver only", fix)

    for marker, name in _CONTAINER_FILES.items():
        if os.path.exists(machine.root / marker):  # noqa: PTH110
            option = "--nv" if name == "Apptainer" else "--gpus all"
            yield Check(
                "container",
                "info",
                f"This is a {name} container. It sees a GPU only if started with {option}.",
            )
    if "microsoft" in _text(machine, "proc/version").lower():
        yield Check(
            "wsl", "info", "This is WSL. The driver is Windows' own; do not install a Linux one."
        )


def counter_checks(machine: Machine) -> Iterator[Check]:
    if re.search(r"RmProfilingAdminOnly: *1", _text(machine, "proc/driver/nvidia/params")):
        effective = re.search(r"CapEff:\s*(\w+)", _text(machine, "proc/self/status"))
        if not (effective and int(effective[1], 16) & (1 << _CAP_SYS_ADMIN | 1 << _CAP_PERFMON)):
            yield counters_forbidden(machine, "RmProfilingAdminOnly: 1, and no CAP_SYS_ADMIN")
    names = {
        _text(machine, str(path)).strip() for path in under([machine.root], "proc/[0-9]*/comm")
    }
    for holder in names & set(_COUNTER_HOLDERS):
        message = f"DCGM ({holder}) is running, and may hold the counters. Tracing is not affected."
        yield Check(
            "dcgm",
            "warning",
            message,
            holder,
            "counters that are free",
            "Run `dcgmi profile --pause`.",
        )


def counters_forbidden(machine: Machine, found: str) -> Check:
    fix = permission_fix(is_wsl="microsoft" in _text(machine, "proc/version").lower())
    message = (
        "Hardware counters are for administrators only (ERR_NVGPUCTRPERM). Tracing is not affected."
    )
    return Check(
        "counters_forbidden", "warning", message, found, "permission to read counters", fix
    )


def _text(machine: Machine, path: str) -> str:
    try:
        return Path(machine.root, path).read_text(errors="replace")
    except OSError:
        return ""
