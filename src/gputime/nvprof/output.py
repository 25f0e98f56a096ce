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
        self._files: dict[str, TextIO] = {"%1": sys.stdout, "%2": sys.stderr}
        if self._name not in self._files:
            _check_log(Path(expand(self._name, None)), flags)

    def write(self, lines: Iterable[str], pid: int | None = None) -> None:
        if self._is_quiet:
            return
        name = (
            self._name
            if self._name in ("%1", "%2")
            else f"./{expand(self._name, pid)}".replace(".//", "/", 1)
        )
        if name not in self._files:
            self._files[name] = self.enter_context(Path(name).open("w", errors="backslashreplace"))  # noqa: SIM115
        self._files[name].writelines(line + "\n" for line in lines)
        self._files[name].flush()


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
