"""Checks that run on the GPU."""

import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gputime.doctor import trials
from gputime.doctor.check import Check
from gputime.doctor.machine import counters_forbidden
from gputime.profile.scratch import scratch_folder
from gputime.system.places import Machine

_TRIAL = [sys.executable, "-m", trials.__name__]
_TIME_LIMIT_S = 60
_REMEDIES = {
    "legacy_events": "It ends with Volta and CUDA 12; today's counters come from the range profiler.",
    "legacy_metrics": "It ends with Volta and CUDA 12; today's counters come from the range profiler.",
    "range_profiler": "It needs CUPTI 12.6.80 or later, and a Volta or later GPU that is not shared.",
    "pm_sampling": "It needs CUPTI 12.6 or later, and a Turing or later GPU that is not shared.",
    "pc_sampling": "--kernel-lines needs CUPTI 12.4 or later, a driver before 590, and permission to read counters.",
}


def self_test(cupti: Path, machine: Machine) -> Check:
    """Records a known workload through `gputime run` itself, so that it tests what users will use."""
    from gputime.analyses.report import ReportOptions
    from gputime.reports.report import build_report
    from gputime.sources.opening import open_profile

    needed = "1 kernel, 1 copy and 1 range"
    with scratch_folder() as scratch:
        path = Path(scratch, "self-test.gputime")
        record = [sys.executable, "-m", "gputime", "run", "--cupti", str(cupti), "-o", str(path)]
        errors = _run([*record, *_TRIAL, "workload"], machine.environment)[1]
        if crash := next(
            (line for line in errors.splitlines() if line.startswith(("RuntimeError", "OSError"))),
            None,
        ):
            message = "A small CUDA program does not run here, with or without a profiler."
            return Check(
                "self_test",
                "failure",
                message,
                crash.partition(": ")[2],
                "a working GPU",
                "Check `nvidia-smi`.",
            )
        if not path.exists():
            return Check(
                "self_test",
                "failure",
                "The self-test could not record.",
                errors[-300:],
                needed,
                "Mend that first.",
            )
        with open_profile(path) as profile:
            problems = build_report(profile, ReportOptions()).capture.problems
            counts = profile.row(
                f"""
                SELECT (SELECT count(*) FROM kernels WHERE grid_x = {trials.BLOCKS} AND end_ns > start_ns),
                       (SELECT count(*) FROM copies WHERE bytes = {trials.BYTES}),
                       (SELECT count(*) FROM ranges WHERE name = '{trials.RANGE}')
                """
            )
    if counts == (1, 1, 1) and not problems:
        return Check(
            "self_test", "ok", "Self-test: a known kernel, copy and NVTX range all came back."
        )
    cause = problems[0].message if problems else "Records are missing."
    fix = problems[0].fix if problems else "Try another CUPTI with `--cupti PATH`."
    return Check(
        "self_test",
        "failure",
        f"Self-test: {cause}",
        "kernels {}, copies {}, ranges {}".format(*counts),
        needed,
        fix,
    )


def api_results(cupti: Path, machine: Machine) -> dict[str, str]:
    """For each API, and for "counter": "works", "missing", CUPTI's error, or the counter's value."""
    results = run_trial("apis", str(cupti), machine.environment)
    return {name: results.get(name, "crashed") for name in (*trials.APIS, "counter")}


def api_checks(results: Mapping[str, str], machine: Machine) -> Iterator[Check]:
    def spoken(api: str) -> str:
        return api.replace("_", " ").replace("pm ", "PM ").replace("pc ", "PC ")

    if working := [spoken(api) for api in trials.APIS if results[api] == "works"]:
        yield Check("apis", "ok", f"CUPTI APIs that work on this GPU: {', '.join(working)}.")
    for api in trials.APIS:
        if results[api] != "works":
            reason = "not in this CUPTI" if results[api] == "missing" else results[api]
            yield Check(
                f"no_{api}",
                "info",
                f"No {spoken(api)} ({reason}). {_REMEDIES.get(api, '')}".strip(),
            )

    counter = results["counter"]
    if "PRIVILEGES" in counter:
        yield counters_forbidden(machine, counter)
    elif counter == str(trials.BLOCKS):
        yield Check("counter", "ok", f"Counters: {trials.COUNTER} read {counter}, as it should.")
    else:
        message = "A hardware counter could not be read. Tracing is not affected."
        fix = f"Stop other profilers on this GPU. {_REMEDIES['range_profiler']}"
        yield Check(
            "counter", "warning", message, counter, f"{trials.COUNTER} = {trials.BLOCKS}", fix
        )


def run_trial(name: str, argument: str, environment: Mapping[str, str]) -> dict[str, str]:
    lines = _run([*_TRIAL, name, argument], environment)[0].splitlines()
    return {key: result for key, _, result in (line.partition(" ") for line in lines)}


def _run(command: Sequence[str], environment: Mapping[str, str]) -> tuple[str, str]:
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            return process.communicate(timeout=_TIME_LIMIT_S)
        except subprocess.TimeoutExpired:
            process.terminate()  # a launcher passes this on to its program
            return "", f"RuntimeError: no answer within {_TIME_LIMIT_S} s"
