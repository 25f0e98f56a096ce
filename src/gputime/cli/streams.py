"""Prepares stdout and stderr, either of which the caller may have closed."""

import io
import os
import sys
from pathlib import Path

from gputime.errors import GputimeError


class _ClosedStdout(io.TextIOBase):
    """Fails only a command that has something to print."""

    encoding = "utf-8"

    def write(self, text: str) -> int:
        if not isinstance(text, str):  # click tries bytes, to learn what kind of stream it has
            raise TypeError("a text stream")
        if text:
            raise GputimeError(
                "Standard output is closed, so the result cannot be printed.",
                "Redirect it to a file with `> FILE`.",
            )
        return 0


def prepare_streams() -> None:
    sys.stdout = sys.stdout or _ClosedStdout()
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected on Windows, a stream would have a code page that lacks most letters.
            encoding = "utf-8" if sys.platform == "win32" and stream is sys.stdout else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
