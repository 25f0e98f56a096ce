"""Where nvprof's lines go: stderr, stdout, or a file for all processes or for each."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from gputime.nvprof.flags import Flags, expand

PREFIX = "======== "


class Output(ExitStack):
    def __init__(self, flags: Flags) -> None:
        super().__init__()
        self._is_quiet = "quiet" in flags
        self._name = flags.get("log-file", "%2")
        self._files: dict[str, TextIO] = {"%1": sys.stdout, "%2": sys.stderr}
        if self._name not in self._files:
            expand(self._name, None)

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
