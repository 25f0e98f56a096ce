"""A helper process in our process group, which tells a signal for the group from one for us alone."""

import os
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

assert sys.platform != "win32"

_ANSWER_LIMIT_S = 10
# It starts with every signal blocked, so each waits until we ask about it. The text must not name
# this program, or `pkill -f` would signal the witness too, and that would look like a group signal.
_SCRIPT = """
import os, select, _signal as signal
launcher = os.getppid()
def is_stopped(pid):
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()[0] in b"Tt"
while words := os.read(0, 99).split():
    if words[0] == b"saw":
        os.write(0, b"y" if signal.sigtimedwait([int(words[1])], float(words[2])) else b"n")
    while words[0] == b"watch" and not select.select([0], [], [], 0.05)[0]:
        if not is_stopped(int(words[1])):
            os.kill(launcher, signal.SIGCONT)
"""


class Witness:
    def __init__(self) -> None:
        self._start()

    def saw(self, number: int, patience_s: float) -> bool:
        """Returns whether it got this signal too. Each one that it got counts once."""
        with suppress(OSError):
            if self._is_awake():
                self._line.send(f"saw {number} {patience_s}".encode())
                is_ready = select.select([self._line], [], [], _ANSWER_LIMIT_S)[0]
                if is_ready and (answer := self._line.recv(1)):
                    return answer == b"y"
        self.close()
        self._start()
        return False

    def wake_us_with(self, pid: int) -> None:
        """Has it send us SIGCONT once that process is no longer stopped, until our next message."""
        with suppress(OSError):
            self._line.send(f"watch {pid}".encode())

    def rest(self) -> None:
        with suppress(OSError):
            self._line.send(b"rest")

    def close(self) -> None:
        self._line.close()
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)

    def _is_awake(self) -> bool:
        changes = os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT
        return bool(self.pid) and os.waitid(os.P_PID, self.pid, changes) is None

    def _start(self) -> None:
        self._line, its_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        python = str(Path(sys.executable).resolve())  # a venv's path may hold our name
        with its_end:
            try:
                self.pid = os.posix_spawn(
                    python,
                    [python, "-I", "-S", "-c", _SCRIPT],
                    os.environ,
                    file_actions=[(os.POSIX_SPAWN_DUP2, its_end.fileno(), fd) for fd in range(3)],
                    setsigmask=signal.valid_signals(),
                )
            except OSError:
                self.pid = 0
