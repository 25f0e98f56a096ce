import shutil

import pytest

from gputime.system.places import Machine
from tests.building import build
from tests.running import clean_environment

_REQUIRED = "Subscribe ActivityEnable ActivityRegisterCallbacks ActivityRegisterTimestampCallback"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def install(root, tmp_path):
    """Puts a CUPTI that only knows its version at a path under the root."""

    def install_cupti(path, api_version, body="", functions=_REQUIRED):
        source = tmp_path / "stand_in.c"
        source.write_text(
            f"#include <unistd.h>\nint cuptiGetVersion(int* v) {{ {body}; *v = {api_version}; return 0; }}"
            + "".join(f"void cupti{name}() {{}}" for name in functions.split())
        )
        target = root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(
            build("stand_in.so", [source], "-shared", "-fPIC", compiler="gcc", folder=tmp_path),
            target,
        )

    return install_cupti


@pytest.fixture
def machine(root, double):
    """One that has the double's driver, and nothing else but what a test installs."""
    driver = root / "driver"
    driver.mkdir()
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (driver / name).symlink_to(double / name)

    def with_variables(**variables):
        kept = {
            name: value for name, value in clean_environment().items() if name.startswith("PYTHON")
        }
        return Machine(
            kept
            | {"LD_LIBRARY_PATH": str(driver)}
            | {name: str(value) for name, value in variables.items()},
            root,
            [],
        )

    return with_variables
