"""A launcher's work must not grow with the number of ranks that share its profile."""

import os
import re
from contextlib import closing
from itertools import count

import pytest
from msgspec.structs import replace

from gputime.profile import folder as layout
from gputime.profile.metadata import RecordingOptions, write_json
from gputime.recording import gathering, invocation_ids, own_processes
from gputime.recording.compactor import Compactor
from gputime.recording.liveness import own_invocation

RANKS = 1000
JOB = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": str(RANKS)}
# Python imports this in the launcher, which then logs every file that it opens or lists.
SPY = """
    import os, sys
    log = os.open(os.environ["SPY_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    def spy(event, arguments):
        if event in ("open", "os.listdir", "os.scandir"):
            os.write(log, f"{arguments[0]}\\n".encode())
    sys.addaudithook(spy)
"""


def add_rank(profile, rank):
    launch = replace(
        own_invocation(["app"], RecordingOptions(), rank), end_ns=1, status=0, ranks=RANKS
    )
    launch = replace(launch, id=f"00000{launch.id[5:]}")
    write_json(layout.invocation_file(profile, launch.id), launch)
    folder = profile / f"elsewhere-{rank}-00000000"
    folder.mkdir()
    layout.log_file(folder, 0).touch()
    layout.log_file(folder, 1).touch()
    return launch


def test_a_launcher_touches_no_other_ranks_files(record, tmp_path):
    program = record.script("import double_cuda as cuda; cuda.launch()")
    first, profile = record.start(
        ["true"], path=tmp_path / "job.gputime", env={"SLURM_JOB_ID": "7"}
    )
    first.communicate()
    next(profile.glob("launch-*.json")).unlink()
    for rank in range(RANKS - 1):
        add_rank(profile, rank)
    record.script(SPY, "sitecustomize.py")
    search_path = f"{tmp_path}{os.pathsep}{record.environment['PYTHONPATH']}"
    spied = {"SPY_LOG": str(tmp_path / "spy.log"), "PYTHONPATH": search_path, "SLURM_PROCID": "999"}
    launcher, _ = record.start(program, path=profile, env=JOB | spied)

    assert launcher.communicate(timeout=120)[1] == ""
    touched = (tmp_path / "spy.log").read_text()
    (own,) = (each for each in layout.process_folders(profile) if "elsewhere" not in each.name)
    assert own.name in touched
    assert re.findall(r"elsewhere-\d+|launch-00000", touched) == []
    assert [each.name for each in own.iterdir()] == ["000000"]
    assert max(launch.processes for launch in layout.read_invocations(profile)) == RANKS


def test_a_folder_that_only_looks_like_ours_is_left_alone(record):
    source = "import os, double_cuda as cuda; cuda.launch(); os.kill(os.getppid(), 9)"
    profile = record.python(source, status=-9).path
    (launch,) = layout.read_invocations(profile)

    with closing(Compactor(profile, launch.id[:5] + "other")) as lookalike:
        assert not lookalike.convert_next(program_ended=True)
    with closing(Compactor(profile, launch.id)) as owner:
        assert owner.convert_next(program_ended=True)


def test_an_unchanged_profile_is_not_listed_again(tmp_path, monkeypatch):
    listings, process_folders = [], layout.process_folders
    monkeypatch.setattr(own_processes.time, "monotonic", count().__next__)
    monkeypatch.setattr(
        layout, "process_folders", lambda *given: listings.append(1) or process_folders(*given)
    )
    processes = own_processes.OwnProcesses(tmp_path, "abcde012")

    assert [processes.folders(program_ended=False) for _ in range(100)] == [[]] * 100
    assert len(listings) == 2
    (tmp_path / "host-1-abcde999").mkdir()
    os.utime(tmp_path, ns=(1, 1))
    assert processes.folders(program_ended=False) == [tmp_path / "host-1-abcde999"]


def test_the_rank_that_reports_reads_each_ended_ranks_file_once(tmp_path, monkeypatch):
    own, *_ = (add_rank(tmp_path, rank) for rank in range(RANKS - 3))
    late_ranks, reads = [RANKS - 3, RANKS - 2, RANKS - 1], []
    monkeypatch.setattr(gathering.time, "sleep", lambda _: add_rank(tmp_path, late_ranks.pop()))
    monkeypatch.setattr(
        gathering,
        "read_invocation",
        lambda file: reads.append(file) or invocation_ids.read_invocation(file),
    )

    assert gathering.wait_for_turn_to_report(tmp_path, own)
    assert (late_ranks, len(reads), len(set(reads))) == ([], RANKS - 1, RANKS - 1)


@pytest.mark.parametrize("rank", [None, 3])
def test_a_launcher_of_the_last_release_is_known_by_its_content(tmp_path, rank):
    file = layout.invocation_file(tmp_path, "0123abcd")
    write_json(file, replace(own_invocation(["app"], RecordingOptions(), rank), id="0123abcd"))

    assert invocation_ids.ranks_by_file(tmp_path) == {file: rank}
