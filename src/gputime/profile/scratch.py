"""Temporary folders, and whatever else must be undone if a signal ends this process."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from gputime.profile.renaming import nonce

_undo_steps: list[Callable[[], object]] = []
_lock = threading.RLock()


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.RLock()  # its holder may not exist in the child


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Makes `undo_everything` wait for this block. After that call, the block is never entered."""
    with _lock:
        yield


@contextmanager
def undone_if_stopped(step: Callable[[], object]) -> Iterator[None]:
    with uninterrupted():
        _undo_steps.append(step)
    try:
        yield
    finally:
        with uninterrupted():
            _undo_steps.remove(step)


def undo_everything() -> None:
    """Prepares for the exit, on any thread. Other threads that need a temporary folder wait for ever."""
    _lock.acquire()
    for step in reversed(_undo_steps):
        with suppress(OSError):
            step()


def scratch_folder() -> AbstractContextManager[Path]:
    """Yields a temporary folder, and removes it afterwards.

    Unlike a TemporaryDirectory, it is not removed when a forked child exits.
    """
    parent = Path(tempfile.gettempdir()).resolve()
    return temporary_folder(parent / f"gputime-{nonce()}{nonce()}", mode=0o700)


@contextmanager
def temporary_folder(folder: Path, mode: int = 0o777) -> Iterator[Path]:
    pid = os.getpid()
    with undone_if_stopped(partial(_remove_while_in_use, folder)):
        with uninterrupted():
            folder.mkdir(mode)
        try:
            yield folder
        finally:
            if os.getpid() == pid:
                shutil.rmtree(folder, ignore_errors=True)


def _remove_while_in_use(folder: Path) -> None:
    """Moves it first, so that threads that are still at work cannot add files to it."""
    with suppress(OSError):
        folder = folder.rename(folder.with_name(f"{folder.name}-removed"))
    shutil.rmtree(folder, ignore_errors=True)
