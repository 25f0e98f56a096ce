"""Runs the program so that it, its shell and its scheduler notice no difference."""

import ctypes
import errno
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from gputime.errors import LaunchError
from gputime.recording.executables import CANNOT_RUN, NOT_FOUND, find_program

assert sys.platform != "win32"

from gputime.recording.witness import Witness  # noqa: E402

_RELAYED = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_WITNESS_PATIENCE_S = 0.1  # a scheduler signals the processes of a job one after another
_SI_QUEUE = -1


class Program:
    """The program shares our process group, terminal and descriptors.

    A signal for the launcher alone is passed on. One for the whole group, from a terminal or a
    scheduler, has reached the program already, and a second Ctrl-C means "abort" to many. Nothing
    in a signal tells the two apart, hence the witness. When the program stops, so do we, because the
    shell waits for us and not for it.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignored, it loses statuses
        self._witness = Witness()
        try:
            self.pid = self._start(command, environment)
        except LaunchError:
            self._stop_relaying()
            raise

    def wait(self) -> int:
        """The exit status, or minus the signal."""
        arrived: list[signal.struct_siginfo] = []
        while True:
            # Signals first: a SIGCONT that we have yet to pass on makes a stop out of date.
            self._relay([*arrived, *_pending_signals()])
            pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED)
            if pid and os.WIFSTOPPED(status):
                self._stop_with_program(os.WSTOPSIG(status))
            elif pid:
                self._stop_relaying()
                return os.waitstatus_to_exitcode(status)
            # Only after a look, because a thread that does not block SIGCHLD may have swallowed it.
            arrived = [signal.sigwaitinfo(_RELAYED)]

    def restore_signals(self) -> None:
        """Before another program starts, which would inherit what we have blocked."""
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def _relay(self, signals: Sequence[signal.struct_siginfo]) -> None:
        deadline = time.monotonic() + _WITNESS_PATIENCE_S
        for each in filter(_is_for_program, signals):
            is_wake_up = each.si_signo == signal.SIGCONT and each.si_pid == self._witness.pid != 0
            was_for_group = self._witness.saw(each.si_signo, max(0, deadline - time.monotonic()))
            with suppress(OSError):  # the program may belong to another user by now
                if not was_for_group and not is_wake_up:
                    _send(self.pid, each)
                elif was_for_group and os.getpgid(self.pid) == self.pid and _leads_group():
                    # Without us the program would have led the group, and so could not have left it.
                    os.killpg(self.pid, each.si_signo)

    def _stop_with_program(self, number: int) -> None:
        """Returns once we or the program have been continued."""
        self._witness.wake_us_with(self.pid)
        os.kill(os.getpid(), number)
        blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        self._witness.rest()

    def _start(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        try:
            return self._spawn(command, environment)
        except OSError as error:
            if error.errno == errno.ENOEXEC and _is_text(find_program(command[0])):
                script = str(find_program(command[0]))
                return self._spawn(["/bin/sh", script, *command[1:]], environment)  # as shells do
            missing = error.errno == errno.ENOENT
            raise LaunchError(
                f"Cannot run {command[0]}: {error.strerror}.",
                "Check the interpreter that its first line names."
                if missing
                else "Check that it is a program for this machine.",
                NOT_FOUND if missing else CANNOT_RUN,
            ) from None

    def _spawn(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        return os.posix_spawnp(
            command[0],
            list(command),
            environment,
            setsigmask=self._mask,
            setsigdef=ignored_by_python,
        )

    def _stop_relaying(self) -> None:
        """From here on only the terminal reaches us, so a scheduler's SIGTERM lets us save and report."""
        self._witness.close()
        _pending_signals()  # these were meant for the program
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _FROM_TERMINAL)


def _pending_signals() -> list[signal.struct_siginfo]:
    return list(iter(lambda: signal.sigtimedwait(_RELAYED, 0), None))


def _is_for_program(info: signal.struct_siginfo) -> bool:
    """The kernel also signals us about our own children, processor time and writes."""
    is_from_kernel = info.si_code > 0
    if is_from_kernel:
        return info.si_signo not in (signal.SIGCHLD, signal.SIGXCPU)
    return info.si_pid != os.getpid()


def _leads_group() -> bool:
    return os.getpgrp() == os.getpid()


def _send(pid: int, info: signal.struct_siginfo) -> None:
    if info.si_code == _SI_QUEUE:  # si_status lies where sigqueue puts its integer
        ctypes.CDLL(None).sigqueue(pid, info.si_signo, ctypes.c_void_p(info.si_status))
    else:
        os.kill(pid, info.si_signo)


def end_as(status: int) -> NoReturn:
    """Ends this process as the program ended, by the same signal if it was one."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core would replace the program's
        ctypes.CDLL(None).signal(-status, None)  # SIG_DFL; signal.signal needs the main thread
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


@contextmanager
def signals_blocked() -> Iterator[None]:
    """For starting a thread, which must not take the signals that the launcher waits for."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" not in file.read(256)
