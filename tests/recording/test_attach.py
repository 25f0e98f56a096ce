import ast
import os
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.building import DOUBLE, ROOT, build, cxx_flags
from tests.running import GPUTIME, flat, gputime, line_of, wait_for

_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64"
    or (_SCOPE.exists() and int(_SCOPE.read_text()) and os.geteuid()),
    reason="attaching needs x86-64, and a debugger's permission",
)

TRAINING = """
    import sys, threading, time, double_cuda as cuda
    cuda.init()
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()  # as the driver has one
    def train():
        while True:
            cuda.launch("forward", ns=3_000_000)  # forward
            cuda.launch("backward", ns=5_000_000)
            cuda.synchronize()
    threading.Thread(target=train, daemon=True).start()
    print("ready", flush=True)
    for line in sys.stdin:
        print(eval(line), flush=True)
"""


@pytest.fixture
def start(record):
    def started(source):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(record.script(source), env=record.environment, **pipes)
        record.resources.enter_context(process)
        record.resources.callback(process.kill)
        assert process.stdout.readline() == "ready\n"
        return process

    return started


def attach(record, pid, name="attached.gputime", duration="0.5s"):
    return gputime(
        "attach", pid, *record.options, "-o", record.folder / name, "--duration", duration
    )


def evaluate(process, expression):
    print(expression, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


@pytest.mark.parametrize("cupti", ["130001", "26"])
def test_a_running_program_gives_its_steps_and_lines_twice_and_runs_on(record, start, cupti):
    record.environment["DOUBLE_CUPTI_VERSION"] = cupti
    process = start(TRAINING)

    for name in ("first.gputime", "second.gputime"):
        result = attach(record, process.pid, name)

        run = record.open(record.folder / name)
        assert "Capture complete" in result.stdout, result
        assert f"Recording process {process.pid} into" in result.stderr
        assert "was recorded for" in result.stdout and "Whole run" not in result.stdout
        assert "attached to a running process" in flat(result.stdout)
        assert run.report["step"]["parts"]["kernels"] == pytest.approx(8e6, rel=0.01)
        assert run.rows("SELECT DISTINCT line FROM origins WHERE name = 'forward'") == [
            (line_of(record.folder / "program.py", "# forward"),)
        ]
        assert run.count("devices") == 1 and run.count("host_samples") > 0
        assert list(run.path.glob("attach-*")) == []
        assert ("launches stay slower" in flat(result.stdout)) == (cupti == "26")
        assert run.count("kernels") <= run.count("calls WHERE kind = 'launch'") + 1
    process.stdin.close()
    assert process.wait(30) == 0


def test_ctrl_c_ends_the_recording_early_and_a_kill_ends_it_too(record, start):
    process = start(TRAINING)
    for number in (signal.SIGKILL, signal.SIGINT):
        path = record.folder / f"{number}.gputime"
        command = [
            *GPUTIME,
            "attach",
            str(process.pid),
            *record.options,
            "-o",
            path,
            "--duration",
            "1h",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as attacher:
            wait_for(lambda path=path: path.exists() and list(path.glob("samples-*")))
            time.sleep(0.2)
            attacher.send_signal(number)

            assert ("Capture complete" in attacher.stdout.read()) == (number == signal.SIGINT)
        wait_for(
            lambda path=path: record.open(path).count("processes WHERE ended AND cupti NOT NULL")
        )


def test_a_program_that_ends_meanwhile_is_reported(record, start):
    process = start(TRAINING)
    evaluate(
        process,
        "threading.Thread(target=lambda: (time.sleep(4), __import__('os')._exit(0))).start()",
    )

    result = attach(record, process.pid, duration="1h")

    assert (result.returncode, "forward" in result.stdout) == (0, True)


def test_the_program_can_still_record_itself_afterwards(record, start):
    process = start(TRAINING)
    attach(record, process.pid)

    own = "import gputime\\nwith gputime.record() as own: time.sleep(0.1)"
    evaluate(
        process,
        f"__import__('os').environ.update(GPUTIME_CUPTI='{record.options[1]}') or exec('{own}', globals())",
    )

    assert evaluate(process, "len(list(own.kernels)) > 0") == "True"


def test_what_cannot_be_attached_to_is_refused_and_leaves_nothing(record, start):
    plain = start("print('ready', flush=True); input()")
    launcher, path = record.start(record.script(TRAINING, "recorded.py"))
    launcher.stdout.readline()
    recorded = evaluate(launcher, "__import__('os').getpid()")

    for pid, words in [
        (2**31 - 1, "There is no process"),
        (plain.pid, "has not loaded the CUDA driver"),
        (recorded, f"records it into {path}"),
    ]:
        result = attach(record, pid)

        assert (result.returncode, words in flat(result.stderr)) == (2, True), result.stderr
        assert not (record.folder / "attached.gputime").exists()


def test_a_launcher_is_refused_with_the_pid_of_its_worker(record, start):
    worker = record.script(TRAINING, "worker.py")
    launcher = start(f"import subprocess; subprocess.run({list(map(str, worker))})")
    pid = evaluate(launcher, "__import__('os').getpid()")

    assert f"and that has: {pid}." in flat(attach(record, launcher.pid).stderr)


def test_a_program_with_no_safe_moment_is_left_alone(record, start):
    process = start(
        "import double_cuda; double_cuda.init(); print('ready', flush=True); print(input())"
    )

    result = attach(record, process.pid)

    assert "slept at a point where loading is safe" in flat(result.stderr)
    assert not (record.folder / "attached.gputime").exists()
    assert evaluate(process, "unharmed") == "unharmed"


def test_attaches_at_random_moments_and_killed_ones_do_no_harm():
    command = [sys.executable, "-m", "tests.attach_stress", "20", "1"]
    outcomes = ast.literal_eval(subprocess.check_output(command, cwd=ROOT, text=True))

    assert outcomes["killed"] > 3 and outcomes["whole"] > 3


def test_each_attach_chooses_whether_a_compiled_program_gets_its_lines(record, double):
    source = record.folder / "solver.cpp"
    source.write_text("""
        #include <unistd.h>
        #include <cstdio>
        #include "driver.hpp"
        int main() {
          double_init();
          std::puts("ready"), std::fflush(stdout);
          for (;; usleep(2000)) {
            double_launch_many("step", 500, 1);  // launch
          }
        }
    """)
    flags = (*cxx_flags(), f"-I{DOUBLE}", double / "libcuda.so.1")
    program = build("solver", [source], *flags, folder=record.folder)
    process = subprocess.Popen([program], env=record.environment, stdout=subprocess.PIPE)
    record.resources.enter_context(process)
    record.resources.callback(process.kill)
    process.stdout.readline()

    lines = []
    for number, stacks in enumerate(("python", "native", "native")):
        path = record.folder / f"{number}.gputime"
        options = (*record.options, "--stacks", stacks, "--duration", "300ms", "-o", path)
        result = gputime("attach", process.pid, *options)
        lines.append([each["line"] for each in record.open(path).report["source_lines"] or []])
        assert ("`--stacks native`" in flat(result.stdout)) == (stacks == "python")
    assert lines == [[], *[[line_of(source, "// launch")]] * 2]
