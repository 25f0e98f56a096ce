"""Kills the program, its launcher or both at random moments, and checks what is left.

Usage: python -m tests.stress [KILLS [SEED]]
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from gputime.analyses.capture.verdict import judge_capture
from gputime.profile.folder import read_invocations
from gputime.reports.wording.capture import describe_capture
from gputime.sources.opening import open_profile
from tests.building import build_double, build_numbered
from tests.running import GPUTIME, clean_environment

LAUNCHES = 120_000  # two segments, so that kills also land in conversions


def stress(kills, seed, folder):
    """How often each outcome came about."""
    double = build_double()
    program = build_numbered(double)
    path = folder / "killed.gputime"
    command = [*GPUTIME, "--cupti", double, "-o", path, program, str(LAUNCHES)]
    environment = clean_environment(LD_LIBRARY_PATH=double, TMPDIR=folder)

    began = time.monotonic()
    subprocess.run(command, env=environment, stderr=subprocess.DEVNULL, check=True)
    whole_s = time.monotonic() - began
    outcomes = Counter([_check(path)])
    chance = random.Random(seed)
    for _ in range(kills):
        shutil.rmtree(path, ignore_errors=True)
        launcher = subprocess.Popen(
            command, env=environment, stderr=subprocess.PIPE, start_new_session=True
        )
        time.sleep(whole_s * chance.uniform(0.1, 0.85))
        _kill(chance.choice(["program", "launcher", "both"]), launcher, path)
        launcher.communicate(timeout=120)  # the pipe closes when both have ended
        outcomes[_check(path) if path.exists() else "killed before it made a folder"] += 1
    return outcomes


def _kill(whom, launcher, path):
    with suppress(ProcessLookupError):
        if whom == "both":
            os.killpg(launcher.pid, signal.SIGKILL)
        elif whom == "launcher":
            launcher.kill()
        for launch in read_invocations(path) if whom == "program" else ():
            if launch.program_pid and os.getpgid(launch.program_pid) == launcher.pid:
                os.kill(launch.program_pid, signal.SIGKILL)


def _check(path):
    with open_profile(path) as profile:
        capture = describe_capture(judge_capture(profile))
        kernels, distinct, highest, invented = profile.row("""
            SELECT count(*), count(DISTINCT grid_x), coalesce(max(grid_x), 0),
                   count(*) FILTER (name <> 'numbered' OR end_ns - start_ns <> 1000 + grid_x % 1000)
            FROM kernels
        """)
        calls = profile.row(
            "SELECT count(*), count(DISTINCT correlation) FROM calls WHERE kind = 'launch'"
        )
        ranges = profile.row("SELECT count(*), count(DISTINCT start_ns) FROM ranges")

    assert kernels == distinct == highest <= LAUNCHES, (
        "a kernel is doubled, or missing from the middle"
    )
    assert invented == 0
    assert calls[0] == calls[1] <= LAUNCHES
    assert ranges[0] == ranges[1] <= LAUNCHES
    assert "damaged" not in {problem.id for problem in capture.problems}, capture.problems
    if capture.complete:
        assert (kernels, calls[0], ranges[0]) == (LAUNCHES,) * 3
    return (
        "complete"
        if capture.complete
        else f"incomplete, with {'all' if kernels == LAUNCHES else 'some' if kernels else 'no'} kernels"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        count, seed = (*map(int, sys.argv[1:]), *(1000, 0)[len(sys.argv) - 1 :])
        for outcome, times in stress(count, seed, Path(scratch)).most_common():
            print(f"{times:5}  {outcome}")
