"""These tests need an NVIDIA GPU and nvcc, and skip without them.

They run side by side and take turns on the GPU. docs/contributing.md says how to add one.
"""

import os
import shutil
from collections import Counter
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from gputime.system.platform_names import NVML
from gputime.system.probe import GpusAnswer, Probe
from tests.gpu.cuda_programs import compile_all, compiled
from tests.gpu.recorder import GpuRecorder
from tests.gpu.turns import Gpu
from tests.running import clean_environment

HERE = Path(__file__).parent
_MOST_WORKERS = 24
_LONGEST_TURNS_SHOWN = 10


@cache
def _missing():
    if not Probe(GpusAnswer, clean_environment(), "gpus", NVML).answer().gpus:
        return "no NVIDIA GPU"
    return None if shutil.which("nvcc") else "no nvcc"


def _runs_whole_files(config):
    """Tells whether this process was asked to run our files, and not tests picked from them."""
    paths = [(config.invocation_params.dir / each).resolve() for each in config.args]
    return (
        not (hasattr(config, "workerinput") or config.option.keyword or config.option.collectonly)
        and all(path.is_relative_to(HERE.resolve()) and path.exists() for path in paths)
        and not _missing()
    )


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """Turns pytest-xdist on, unless -n was given, or -s or --pdb, which do not work with it."""
    option = config.option
    is_undecided = getattr(option, "numprocesses", 0) is None
    if is_undecided and option.capture != "no" and not option.usepdb and _runs_whole_files(config):
        # A worker mostly waits for its turn, so there can be more of them than cores.
        option.numprocesses = min(_MOST_WORKERS, 2 * len(os.sched_getaffinity(0)))
        option.dist = "loadgroup"  # hands the tests out one at a time, in order
    return (yield)


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*modules): skipped without these, and started first")
    config.addinivalue_line("markers", "shares_gpu: other programs on the GPU cannot disturb it")
    config.addinivalue_line("markers", "takes_minutes: runs only with TEST_REAL_PROGRAMS=1")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    """Workers that all probed at once could run out of time, and skip their tests."""
    node.workerinput["missing"] = _missing()


def pytest_collection_modifyitems(items):
    """Puts slow imports first, and then the tests that can use the GPU together."""

    def order(item):
        return not item.get_closest_marker("needs"), not item.get_closest_marker("shares_gpu")

    places = [place for place, item in enumerate(items) if item.path.is_relative_to(HERE)]
    ours = sorted((items[place] for place in places), key=order)
    for place, item in zip(places, ours, strict=True):
        items[place] = item


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    config = session.config
    if _runs_whole_files(config) and all(
        (config.invocation_params.dir / each).is_dir() for each in config.args
    ):
        compile_all()


def pytest_runtest_setup(item):
    told = getattr(item.config, "workerinput", {})
    if reason := told["missing"] if "missing" in told else _missing():
        pytest.skip(reason)
    if item.get_closest_marker("takes_minutes") and not os.environ.get("TEST_REAL_PROGRAMS"):
        pytest.skip("set TEST_REAL_PROGRAMS=1; these take minutes")
    for module in (name for mark in item.iter_markers("needs") for name in mark.args):
        if not find_spec(module):
            pytest.skip(f"no {module}")


def pytest_terminal_summary(terminalreporter):
    """Lists the longest turns. pytest's --durations would mostly show the waits for them."""
    seconds = Counter()
    for report in terminalreporter.getreports(""):
        if report.when == "teardown":
            for kind, held in dict(report.user_properties).get("gpu_seconds", {}).items():
                seconds[kind, report.head_line] = held
    if seconds:
        alone = sum(held for (kind, _), held in seconds.items() if kind == "alone")
        terminalreporter.section(f"tests had the GPU alone for {alone:.0f} s; the longest turns")
        for (kind, test), held in seconds.most_common(_LONGEST_TURNS_SHOWN):
            terminalreporter.line(f"{held:5.1f} s {kind:6} {test}")


@pytest.fixture
def gpu(request):
    gpu = Gpu(shares=bool(request.node.get_closest_marker("shares_gpu")))
    yield gpu
    request.node.user_properties.append(("gpu_seconds", dict(gpu.seconds_held)))


@pytest.fixture
def record(tmp_path, resources, gpu):
    # JAX would otherwise take three quarters of the memory of a GPU that it may be sharing.
    environment = clean_environment(XLA_PYTHON_CLIENT_PREALLOCATE="false")
    return GpuRecorder(tmp_path, environment, (), resources, gpu=gpu)


@pytest.fixture
def nvcc():
    return compiled
