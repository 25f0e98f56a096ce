"""Ends a command at once on Ctrl-C, SIGTERM or SIGHUP, and leaves no temporary files behind.

Python runs a handler only on the main thread, between two instructions. That thread may be inside
DuckDB, SQLite or NumPy for minutes, so another thread hears of the signal and does the work.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from functools import cache

from gputime.profile.scratch import undo_everything, uninterrupted
from gputime.recording.program import end_as, signals_blocked

INTERRUPTED = 130
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_status_after_ctrl_c = INTERRUPTED


def stop_on_signals(status_after_ctrl_c: int = INTERRUPTED) -> None:
    """A later call only changes the status, which is minus a signal's number to end by that signal."""
    global _status_after_ctrl_c
    _status_after_ctrl_c = status_after_ctrl_c
    _start_listening()


@cache
def _start_listening() -> socket.socket:
    """Returns the socket to which Python writes each signal's number, so that the cache keeps it open."""
    heard, told = socket.socketpair()
    told.setblocking(False)
    with signals_blocked():
        threading.Thread(target=_stop_when_signalled, args=[heard.recv], daemon=True).start()
    signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
    for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _hold_main_thread)
    return told


def _hold_main_thread(*_: object) -> None:
    with uninterrupted():
        pass


def _stop_when_signalled(receive: Callable[[int], bytes]) -> None:
    (number,) = receive(1)
    sys.setswitchinterval(1e-5)  # or busy threads would delay the removal of each file by 5 ms
    undo_everything()
    if number == signal.SIGINT:
        end_as(_status_after_ctrl_c)
    if sys.platform == "win32":
        os._exit(128 + number)
    end_as(-number)
