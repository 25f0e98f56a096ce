"""Finds the program that a command names, or says why it cannot be run."""

import os
import shutil
from pathlib import Path

from gputime.errors import LaunchError
from gputime.system.platform_names import IS_WINDOWS

CANNOT_RUN, NOT_FOUND = 126, 127


def find_program(name: str) -> Path:
    has_folder = Path(name).name != name
    # Before Python 3.12, `which` adds no extension to a name with a folder.
    names = [f"{name}.exe", name] if IS_WINDOWS and has_folder else [name]
    if found := next(filter(None, map(shutil.which, names)), None):
        return Path(found).absolute()
    path = Path(name)
    if not has_folder:
        fix = f"Did you mean ./{name}?" if name and path.is_file() else "Check the name and PATH."
        raise LaunchError(f"There is no program {name!r} on PATH.", fix, NOT_FOUND)
    if not os.path.exists(name):  # noqa: PTH110 - Path.exists raises on an unreadable folder
        raise LaunchError(f"{name} does not exist.", "Check the path.", NOT_FOUND)
    if path.is_dir():
        raise LaunchError(f"{name} is a folder.", "Name the program in it.", CANNOT_RUN)
    raise LaunchError(f"{name} is not executable.", how_to_run(name), CANNOT_RUN)


def how_to_run(name: str) -> str:
    if name.endswith(".py"):
        return f"Try `gputime python {name}`."
    return "Name an .exe file." if IS_WINDOWS else f"Try `chmod +x {name}`."
