"""Reads single keys from the terminal."""

import os
import sys
import time

from gputime.profile.scratch import undone_if_stopped, uninterrupted

_STDIN = 0


def is_pressed_within(seconds: float, key: str) -> bool:
    """Waits for that key. On Windows, with no terminal, or in the background, it only waits."""
    deadline_s = time.monotonic() + seconds
    if sys.platform != "win32" and _has_the_terminal():
        import select
        import termios
        import tty

        mode = termios.tcgetattr(_STDIN)

        def restore() -> None:
            if _has_the_terminal():  # it may have been closed, or left with Ctrl-Z and bg
                termios.tcsetattr(_STDIN, termios.TCSANOW, mode)

        with undone_if_stopped(restore):
            try:
                with uninterrupted():
                    tty.setcbreak(_STDIN, termios.TCSANOW)
                while select.select([_STDIN], [], [], max(0, deadline_s - time.monotonic()))[0]:
                    if not _has_the_terminal() or not (typed := os.read(_STDIN, 256)):
                        break
                    if key.encode() in typed:
                        return True
            finally:
                restore()
    time.sleep(max(0, deadline_s - time.monotonic()))
    return False


def _has_the_terminal() -> bool:
    try:
        return sys.platform != "win32" and os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:
        return False
