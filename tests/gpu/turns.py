"""Lets tests that run side by side take turns on the GPU, through file locks."""

import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.building import BUILD
from tests.gpu import after_imports
from tests.running import clean_environment, wait_for

_LOCKS = BUILD / "gpu"
_IMPORT_TIMEOUT_S = 300


@dataclass
class Finished:
    returncode: int
    stdout: str
    stderr: str
    waited_ns: int  # for its turn, after the program had started


class Gpu:
    """One test's access to the GPU. Its turns exclude all others, unless it `shares`."""

    def __init__(self, shares):
        self.seconds_held = Counter()
        self.is_held_alone = False
        self._shares = shares

    def another(self):
        """Returns an access for another thread of the same test."""
        other = Gpu(self._shares)
        other.seconds_held = self.seconds_held
        return other

    @contextmanager
    def turn(self):
        assert not self.is_held_alone, "this test would wait for its own turn to end"
        shared = self._shares
        with ExitStack() as locks:
            # Those who need the GPU alone queue at a second lock. So only one of them at a time
            # competes with those who share, and these get in together.
            if not shared:
                locks.enter_context(_locked("queue", fcntl.LOCK_EX))
            locks.enter_context(_locked("gpu", fcntl.LOCK_SH if shared else fcntl.LOCK_EX))
            self.is_held_alone, began = not shared, time.monotonic()
            try:
                yield
            finally:
                self.is_held_alone = False
                self.seconds_held["shared" if shared else "alone"] += time.monotonic() - began

    def run(self, command, *, under=(), is_done=None, timeout=120, **options):
        """Runs a command in a turn, `under` a profiler's command if one is given.

        A Python program that imports a framework starts at once, and waits for its turn after its
        imports. The turn ends with the command, or as soon as `is_done()` says that the GPU is no
        longer in use. The timeout leaves out the wait.
        """
        command = list(map(str, command))
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            ready, stdout, stderr = (Path(scratch, name) for name in ("ready", "out", "err"))

            def start(*words):
                return stack.enter_context(_started([*under, *words], stdout, stderr, **options))

            def has_ended():
                return process.poll() is not None

            process, waited_ns = None, 0
            if _is_framework_program(command):
                process = start(sys.executable, after_imports.__file__, ready, *command[1:])
                wait_for(lambda: ready.exists() or has_ended(), _IMPORT_TIMEOUT_S)
                assert ready.exists(), stderr.read_text(errors="replace")
            asked_ns = time.monotonic_ns()
            with self.turn():
                if process:
                    waited_ns = time.monotonic_ns() - asked_ns
                    process.stdin.write(b"\n")
                else:
                    process = start(*command)
                process.stdin.close()
                wait_for(lambda: has_ended() or (is_done and is_done()), timeout)
            status = process.wait(timeout)
            return Finished(status, stdout.read_text(), stderr.read_text(), waited_ns)


def _is_framework_program(command):
    is_script = len(command) > 1 and command[0] == sys.executable and command[1].endswith(".py")
    return is_script and after_imports.imports_a_framework(Path(command[1]))


@contextmanager
def _locked(name, mode):
    _LOCKS.mkdir(parents=True, exist_ok=True)
    with (_LOCKS / f"{name}.lock").open("a+") as file:
        fcntl.flock(file, mode)
        yield


@contextmanager
def _started(command, stdout, stderr, env=None, cwd=None):
    """Starts a command in its own process group, and kills the group if it is left running."""
    with stdout.open("wb") as out, stderr.open("wb") as err:
        process = subprocess.Popen(
            list(map(str, command)),
            env=env or clean_environment(),
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                print(stderr.read_text(errors="replace"), file=sys.stderr)
