from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.building import DOUBLE, build_double
from tests.running import Recorder, clean_environment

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
    environment = clean_environment(LD_LIBRARY_PATH=double, PYTHONPATH=DOUBLE)
    return Recorder(tmp_path, environment, ("--cupti", double), resources)
