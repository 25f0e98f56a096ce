"""Runs the program so that it, its shell and its scheduler notice no difference."""

import errno
import os
import resource
import select
import signal
import socket
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from gputime.errors import LaunchError
from gputime.recording.executables import CANNOT_RUN, NOT_FOUND, find_program

assert sys.platform != "win32"

_RELAYED = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM")
_WITNESS_PATIENCE_S = 0.1


class Program:
    """The program shares our process group, terminal and descriptors.

    A signal for the launcher alone is passed on. One for the whole group, from a terminal or a
    scheduler, has reached the program already, and a second Ctrl-C means "abort" to many. Nothing
    in a signal tells the two apart, hence the witness.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        numbers = (getattr(signal, f"SIG{name}") for name in _RELAYED)
        self._relayed = {each for each in numbers if signal.getsignal(each) != signal.SIG_IGN}
        self._awaited = self._relayed | {signal.SIGCHLD}
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._awaited)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignored, it loses statuses
        self._witness = _Witness(self._mask)
        try:
            self.pid = self._start(command, environment)
        except LaunchError:
            self._stop_relaying()
            raise

    def wait(self) -> int:
        """The exit status, or minus the signal."""
        while True:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self._stop_relaying()
                return os.waitstatus_to_exitcode(status)
            number = signal.sigwait(self._awaited)
            if number != signal.SIGCHLD and not self._witness.was_signalled():
                os.kill(self.pid, number)

    def restore_signals(self) -> None:
        """Before another program starts, which would inherit what we have blocked."""
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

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
        """From here on only Ctrl-C reaches us, so a scheduler's SIGTERM lets us save and report."""
        self._witness.close()
        while signal.sigtimedwait(self._relayed, 0):
            pass  # these were meant for the program
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._relayed & {signal.SIGINT, signal.SIGQUIT})


class _Witness:
    """An idle shell in our process group, which ends when the whole group is signalled."""

    def __init__(self, mask: Iterable[int]) -> None:
        self._mask = mask
        self._start()

    def was_signalled(self) -> bool:
        if not self._pid or not select.select([self._line], [], [], _WITNESS_PATIENCE_S)[0]:
            return False
        self.close()
        self._start()
        return True

    def close(self) -> None:
        self._line.close()
        if self._pid:
            os.waitpid(self._pid, 0)

    def _start(self) -> None:
        self._line, its_end = socket.socketpair()
        script = f"trap exit {' '.join(_RELAYED)}; read _"
        streams = [(os.POSIX_SPAWN_DUP2, its_end.fileno(), number) for number in range(3)]
        with its_end:
            try:
                self._pid = os.posix_spawn(
                    "/bin/sh", ["sh", "-c", script], {}, file_actions=streams, setsigmask=self._mask
                )
            except OSError:
                self._pid = 0


def end_as(status: int) -> NoReturn:
    """Ends this process as the program ended, by the same signal if it was one."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core would replace the program's
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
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
