from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import settings

from tests.building import DOUBLE, build_double
from tests.profiles import RECORDINGS, write_profile
from tests.running import Recorded, Recorder, clean_environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def double():
    return build_double()


@pytest.fixture
def resources():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def record(double, tmp_path, resources):
    """Records through the real collector and the double of CUDA."""
    environment = clean_environment(LD_LIBRARY_PATH=double, PYTHONPATH=DOUBLE / "site-packages")
    return Recorder(tmp_path, environment, ("--cupti", double), resources)


@pytest.fixture
def load(resources):
    return lambda *paths: Recorded(paths[0], None, resources, paths[1:])


@pytest.fixture
def stored(load):
    """Opens a recording of a real program, by its name."""
    return lambda name: load(RECORDINGS / f"{name}.zip")


@pytest.fixture
def make(tmp_path, load):
    """Opens a profile that has these rows; one list for each process."""
    numbers = count()
    return lambda *processes, **state: load(
        write_profile(tmp_path / f"made{next(numbers)}.gputime", *processes, **state)
    )
