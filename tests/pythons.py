"""Finds the releases of CPython that gputime supports, and those that have PyTorch."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

MINORS = range(10, 16)
PYTORCH_PYTHONS = [
    each
    for each in os.environ.get("TEST_PYTORCH_PYTHONS", "").split(os.pathsep)
    if Path(each).is_file()
]
PYTORCH_PYTHONS = PYTORCH_PYTHONS or ([sys.executable] if find_spec("torch") else [])


def python(minor):
    """From PATH, pyenv or TEST_PYTHON_FOLDERS, which lists folders."""
    folders = [
        *os.environ.get("TEST_PYTHON_FOLDERS", "").split(":"),
        *map(str, Path.home().glob(".pyenv/versions/*/bin")),
    ]
    found = (
        sys.executable
        if sys.version_info.minor == minor
        else shutil.which(f"python3.{minor}", path=":".join([*folders, os.environ["PATH"]]))
    )
    if not found or subprocess.run([found, "-V"], capture_output=True).returncode:
        pytest.skip(f"no Python 3.{minor}")
    return found
