"""Reads single keys from the terminal."""

import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gputime.profile.scratch import undone_if_stopped, uninterrupted

_STDIN = 0


def is_pressed_within(seconds: float, key: str) -> bool:
    """Waits for that key. On Windows, with no terminal, or in the background, it only waits."""
    deadline_s = time.monotonic() + seconds
    if _has_the_terminal():
        with _keys_without_enter():
            if any(key.encode() in typed for typed in _typed_until(deadline_s)):
                return True
    time.sleep(max(0, deadline_s - time.monotonic()))
    return False


def _typed_until(deadline_s: float) -> Iterator[bytes]:
    while select.select([_STDIN], [], [], max(0, deadline_s - time.monotonic()))[0]:
        if not _has_the_terminal() or not (typed := os.read(_STDIN, 256)):
            return
        yield typed


@contextmanager
def _keys_without_enter() -> Iterator[None]:
    """Has the terminal pass on each key at once, and not echo it."""
    if sys.platform == "win32":  # for the type checker: `_has_the_terminal` is false there
        raise NotImplementedError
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
            yield
        finally:
            restore()


def _has_the_terminal() -> bool:
    try:
        return sys.platform != "win32" and os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:
        return False
