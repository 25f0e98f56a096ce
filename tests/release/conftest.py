"""These tests take what `make wheels` built, and skip unless TEST_DIST names its folder."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


def built(pattern):
    if not (folder := os.environ.get("TEST_DIST")):
        pytest.skip("run `make wheels`, and set TEST_DIST=dist")
    (file,) = Path(folder).absolute().glob(pattern)
    return file


def tool(name):
    return shutil.which(name) or pytest.skip(f"no {name}")


def succeeds(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
