import json
import runpy
import zipfile
from pathlib import Path

import pytest

import gputime.demo
from gputime.cli.main import COMMANDS
from tests.building import ROOT
from tests.running import gputime as run


def test_with_no_gpu_the_demo_says_so_and_shows_its_recording(tmp_path):
    result = run("demo", cwd=tmp_path)
    if "bundled recording" not in result.stdout:
        pytest.skip("this machine has a GPU")

    assert result.returncode == 0
    assert result.stdout.startswith("There is no NVIDIA GPU here.")
    assert "620 kernels and 40 copies on NVIDIA H200" in result.stdout
    assert "2 copies a step at demo.py:31 and demo.py:37 moved 67.1 MB each" in result.stdout
    assert len(result.stdout.splitlines()) <= 45
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["recording", "llama", "llama-fixed"])
def test_the_bundled_recordings_name_no_machine(load, name):
    path = Path(gputime.demo.__file__).with_name(f"{name}.zip")
    with zipfile.ZipFile(path) as archive:
        assert not any(
            b'"/' in archive.read(name) for name in archive.namelist() if name.endswith(".json")
        )
    assert load(path).count("frames WHERE file LIKE '/%'") == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_an_example(command):
    assert "Example" in run(command, "--help").stdout


def test_the_stored_names_of_calls_and_errors_match_nvidias_headers():
    script = runpy.run_path(ROOT / "scripts/update_cuda_ids.py")

    assert json.loads(script["TARGET"].read_text()) == script["ids_in_headers"]()


@pytest.mark.parametrize("name", ["llama", "llama-fixed"])
def test_packing_a_recording_gave_it_no_note_that_the_run_did_not_have(load, name):
    assert load(Path(gputime.demo.__file__).with_name(f"{name}.zip")).notes == {}
