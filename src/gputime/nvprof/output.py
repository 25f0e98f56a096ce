"""Where nvprof's lines go: stderr, stdout, or a file for all processes or for each."""

import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from gputime.nvprof.flags import Flags, NvprofError, expand

PREFIX = "======== "


class Output(ExitStack):
    def __init__(self, flags: Flags) -> None:
        super().__init__()
        self._is_quiet = "quiet" in flags
        self._name = flags.get("log-file", "%2")
        self._streams = {"%1": sys.stdout, "%2": sys.stderr}
        self._files: dict[Path, TextIO] = {}
        if self._name not in self._streams:
            _check_log(Path(expand(self._name, None)), flags)

    def write(self, lines: Iterable[str], pid: int | None = None) -> None:
        if self._is_quiet:
            return
        file = self._file_for(pid)
        file.writelines(line + "\n" for line in lines)
        file.flush()

    def _file_for(self, pid: int | None) -> TextIO:
        if self._name in self._streams:
            return self._streams[self._name]
        path = Path(expand(self._name, pid))
        if path not in self._files:
            self._files[path] = self.enter_context(
                path.open("w", encoding="utf-8", errors="backslashreplace")
            )
        return self._files[path]


def _check_log(path: Path, flags: Flags) -> None:
    """Before anything runs, so that no recording is lost to it."""
    others = (
        flags.get("import-profile"),
        expand(flags.get("export-profile"), None),
        *flags.command[:1],
    )
    if any(each and path.resolve() == Path(each).resolve() for each in others):
        raise NvprofError(f"The log file {path} would replace the profile or the application.")
    if path.is_dir() or not os.access(path if path.exists() else path.absolute().parent, os.W_OK):
        raise NvprofError(f"Cannot write the log file {path}.")
