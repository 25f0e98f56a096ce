"""Puts a command named nvprof where the user asks for one."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from gputime.errors import GputimeError
from gputime.system.platform_names import IS_WINDOWS

_MARK = "# Made by `gputime nvprof --install`."


def install(folder: Path, force: bool) -> str:
    if IS_WINDOWS:
        raise GputimeError(
            "--install needs Linux or macOS.", "Write `gputime nvprof` for `nvprof`."
        )
    path = folder / "nvprof"
    if os.path.lexists(path) and not _is_ours(path):
        raise GputimeError(f"{path} exists, and is never replaced.", "Choose another folder.")
    real = [
        each
        for each in (shutil.which("nvprof", path=place) for place in os.get_exec_path())
        if each and not _is_ours(Path(each))
    ]
    if real and not force:
        raise GputimeError(
            f"{real[0]} is on PATH already, and could be shadowed.",
            "Add -f if that is what you want.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'#!/bin/sh\n{_MARK}\nexec {shlex.quote(sys.executable)} -P -m gputime nvprof "$@"\n'
    )
    path.chmod(path.stat().st_mode | 0o111)
    found = shutil.which("nvprof")
    if found and Path(found).samefile(path):
        return f"`nvprof` now runs gputime. To undo this, delete {path}."
    return f"Made {path}. To use it, run `export PATH={shlex.quote(str(folder.absolute()))}:$PATH`."


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(200)
