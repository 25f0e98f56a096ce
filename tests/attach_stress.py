"""Attaches to a restless program at random moments, and kills some of the attaches midway.

python -m tests.attach_stress ATTACHES [SEED]
"""

import os
import random
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from gputime.recording import attach, injection
from tests.building import DOUBLE, TESTS, build, build_double, cxx_flags
from tests.running import clean_environment

ATTACHES_TO_ONE_PROGRAM = 5  # the first, which loads the collector, is the most delicate


def start_attach(pid, folder, double, kill_after_s):
    """The time until the kill counts from just before the injection, and may end inside it."""
    if child := os.fork():
        return child
    try:
        sleeping_threads = injection._sleeping_threads

        def arm(pid):
            if kill_after_s and not signal.getitimer(signal.ITIMER_REAL)[0]:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)  # which kills as abruptly as SIGKILL
                signal.setitimer(signal.ITIMER_REAL, kill_after_s)
            return sleeping_threads(pid)

        injection._sleeping_threads = arm
        attach.record_attached(pid, folder, False, double, duration_s=0.05, ending_s=0.02)
        os._exit(0 if list(folder.glob("*/*/kernels.parquet")) else 3)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def stress(attaches, seed):
    chance, double, outcomes = random.Random(seed), build_double(), Counter()
    flags = (*cxx_flags(), f"-I{DOUBLE}", double / "libcuda.so.1", "-ldl")
    program = build("restless", [TESTS / "programs/restless.cpp"], *flags)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    def answers(process):
        process.stdin.write(b"?")
        return (
            select.select([process.stdout], [], [], 60)[0]
            and process.stdout.readline() == b"alive\n"
        )

    with tempfile.TemporaryDirectory() as scratch:
        while outcomes.total() < attaches:
            with subprocess.Popen(
                [program], env=clean_environment(LD_LIBRARY_PATH=double), **pipes
            ) as process:
                try:
                    assert answers(process)
                    for _ in range(min(ATTACHES_TO_ONE_PROGRAM, attaches - outcomes.total())):
                        time.sleep(chance.uniform(0, 0.03))
                        folder = Path(scratch, f"{outcomes.total()}.gputime")
                        kill_after_s = chance.choice([0, 10 ** chance.uniform(-3.7, -0.7)])
                        status = os.waitpid(
                            start_attach(process.pid, folder, double, kill_after_s), 0
                        )[1]
                        assert status in (0, signal.SIGALRM), f"attach ended with {status}"
                        assert answers(process), f"the program hung, or ended with {process.poll()}"
                        outcomes["killed" if status else "whole"] += 1
                        shutil.rmtree(folder, ignore_errors=True)
                finally:
                    process.kill()
    return outcomes


if __name__ == "__main__":
    print(dict(stress(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)))
