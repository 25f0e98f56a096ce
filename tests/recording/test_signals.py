"""The program gets each signal once, and its shell sees it stop and continue."""

import ctypes
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.running import GPUTIME, gputime, wait_for

NAMES = "XCPU XFSZ PWR WINCH URG PIPE ABRT PROF TSTP TTIN CONT HUP RTMIN RTMAX"
NUMBERS = [getattr(signal, f"SIG{name}") for name in NAMES.split()]
ECHO = """
    import os, signal, sys
    if sys.argv[1:]:
        os.setpgid(0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    print("ready", flush=True)
    while (info := signal.sigwaitinfo(signal.valid_signals())).si_signo != signal.SIGTERM:
        print(info.si_signo, *[info.si_status] * (info.si_code < 0), flush=True)
    print("end")
"""
STOPS = """
    import os, sys, double_cuda as cuda
    cuda.launch()
    print(os.getpid(), flush=True)
    if number := int(sys.argv[1]):
        os.kill(os.getpid(), number)
    print(input())
"""


@pytest.fixture
def start_job(record, resources):
    """Starts gputime as a shell does: in a group of its own, within the shell's session."""

    def start(source, *arguments):
        command = [*GPUTIME, *record.options, *record.script(source), *arguments]
        job = subprocess.Popen(
            list(map(str, command)), env=record.environment, cwd=record.folder, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0,
        )  # fmt: skip
        resources.callback(lambda: job.poll() is None and os.killpg(job.pid, signal.SIGKILL))
        return job, job.stdout.readline()

    return start


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def rest_of_output(job):
    job.terminate()
    job.wait(60)
    return job.stdout.read()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_reaches_the_program_once(start_job, send):
    job, _ = start_job(ECHO)
    for number in NUMBERS:
        send(job.pid, number)
        assert job.stdout.readline() == f"{number}\n"

    assert (rest_of_output(job), job.returncode) == ("end\n", 0)


@pytest.mark.parametrize("command", [["nvprof"], ["run"], ["run", "--metrics", "memory"]])
def test_no_other_thread_can_take_the_programs_signals(record, command):
    masks = (
        "cd /proc/$PPID/task; for each in *; do [ $each = $PPID ] || grep SigBlk $each/status; done"
    )
    options = record.options if command[0] == "run" else ()
    result = gputime(
        *command, *options, "sh", "-c", f"{masks}; true", env=record.environment, cwd=record.folder
    )

    assert result.returncode == 0, result.stderr
    for line in result.stdout.splitlines():
        assert int(line.split()[1], 16) >> (signal.SIGCHLD - 1) & 1


def test_real_time_signals_keep_their_count_and_value(start_job):
    job, _ = start_job(ECHO)
    for send in (os.killpg, os.kill) * 5:
        send(job.pid, signal.SIGRTMIN)
    assert [job.stdout.readline() for _ in range(10)] == [f"{signal.SIGRTMIN}\n"] * 10
    ctypes.CDLL(None).sigqueue(job.pid, signal.SIGRTMAX, ctypes.c_void_p(42))

    assert job.stdout.readline() == f"{signal.SIGRTMAX} 42\n"
    assert rest_of_output(job) == "end\n"


def test_a_program_that_made_its_own_group_still_gets_the_jobs_signals(start_job):
    job, _ = start_job(ECHO, "own group")
    os.killpg(job.pid, signal.SIGUSR1)

    assert (job.stdout.readline(), rest_of_output(job)) == (f"{signal.SIGUSR1}\n", "end\n")


@pytest.mark.parametrize(
    ("stop", "number", "resume"),
    [
        ("itself", signal.SIGTSTP, "group"),
        ("itself", signal.SIGSTOP, "program"),
        ("launcher", signal.SIGTSTP, "launcher"),
        ("group", signal.SIGTSTP, "group"),
        ("group", signal.SIGSTOP, "launcher"),
    ],
)
def test_the_shell_sees_the_program_stop_and_can_resume_it(start_job, stop, number, resume):
    job, pid = start_job(STOPS, int(number) if stop == "itself" else 0)
    targets = {"group": -job.pid, "launcher": job.pid, "program": int(pid)}
    if stop != "itself":
        os.kill(targets[stop], number)
    wait_for(lambda: is_stopped(job.pid) and is_stopped(int(pid)), 20)
    assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == number
    os.kill(targets[resume], signal.SIGCONT)

    output, report = job.communicate("resumed\n", timeout=60)
    assert (output, job.returncode, "Capture complete" in report) == ("resumed\n", 0, True)
