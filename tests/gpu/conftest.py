"""These tests need an NVIDIA GPU and nvcc, and skip without them.

Some measure time, so they need the GPU to themselves: run them without pytest's -n.
"""

import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from gputime.system.platform_names import NVML
from gputime.system.probe import GpusAnswer, Probe
from tests.building import BUILD, build
from tests.running import Recorder, clean_environment

PROGRAMS = Path(__file__).parent / "programs"


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"no {module}")


@cache
def _missing():
    if not Probe(GpusAnswer, clean_environment(), "gpus", NVML).answer().gpus:
        return "no NVIDIA GPU"
    return None if shutil.which("nvcc") else "no nvcc"


@pytest.fixture(autouse=True)
def _needs_gpu():
    if reason := _missing():
        pytest.skip(reason)


@pytest.fixture
def record(tmp_path, resources):
    return Recorder(tmp_path, clean_environment(), (), resources)


@pytest.fixture
def nvcc():
    """Builds a program from a name in programs/, or from a path."""

    def compiled(source):
        path = PROGRAMS / source
        flags = ("-arch=native", "-std=c++17", "-g", "-O2", "-ldl")
        return build(path.stem, [path], *flags, compiler="nvcc", folder=BUILD / "gpu")

    return compiled
