"""Opens the profiles that a command names, with a progress bar when that takes a while."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gputime.profile.profile import Profile
from gputime.profile.scratch import undone_if_stopped
from gputime.reports.terminal import printable
from gputime.sources.opening import newest_profile, open_profile

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_S = 1.0


@contextmanager
def opened(*paths: Path) -> Iterator[Profile]:
    """With no path, the newest profile in this folder."""
    with ExitStack() as stack:
        bar = _Bar()
        try:
            named = paths or [newest_profile(Path())]
            with undone_if_stopped(bar.restore_cursor):
                profile = stack.enter_context(open_profile(*named, progress=bar.show))
        finally:
            bar.close()
        yield profile


class _Bar:
    def __init__(self) -> None:
        self._quiet_until = time.monotonic() + _QUIET_S
        self._progress: Progress | None = None

    def show(self, name: str, done: float) -> None:
        if time.monotonic() < self._quiet_until or not sys.stderr.isatty():
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        if not self._progress:
            self._progress = Progress(console=Console(stderr=True), transient=True)
            self._task = self._progress.add_task("", total=1)
            self._progress.start()
        self._progress.update(self._task, completed=done, description=escape(printable(name)))

    def restore_cursor(self) -> None:
        """Bypasses rich, whose locks the interrupted thread may hold."""
        if self._progress:
            os.write(sys.stderr.fileno(), b"\x1b[?25h\n")

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
