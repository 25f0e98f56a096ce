"""Runs the program on Windows, with our console and handles."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NoReturn

from gputime.errors import LaunchError
from gputime.recording.executables import CANNOT_RUN, find_program, how_to_run

assert sys.platform == "win32"

signals_blocked = nullcontext  # threads have no signal masks here


class Program:
    """The console sends Ctrl-C and Ctrl-Break to the program too, so we only have to outlive them."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        # By its full path, or Windows would prefer a program that lies beside our own Python.
        words = [str(find_program(command[0])), *command[1:]]
        try:
            self._process = subprocess.Popen(words, env=environment, close_fds=False)
        except OSError as error:
            cause = (error.strerror or "").replace("%1", "it").rstrip(".")
            raise LaunchError(
                f"Cannot run {command[0]}: {cause}.", how_to_run(command[0]), CANNOT_RUN
            ) from None
        self.pid = self._process.pid
        self._handlers = {
            number: signal.signal(number, signal.SIG_IGN)
            for number in (signal.SIGINT, signal.SIGBREAK)
        }

    def wait(self) -> int:
        """The exit code, all 32 bits of it."""
        status = self._process.wait()
        self.restore_signals()
        return status

    def restore_signals(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)


def end_as(status: int) -> NoReturn:
    os._exit(ctypes.c_int32(status).value)
