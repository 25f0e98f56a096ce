import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import closing
from functools import partial
from unittest.mock import Mock

import pytest

from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.recording import compactor, environment
from gputime.recording.job import find_job
from gputime.sources.opening import open_profile
from tests.running import GPUTIME, flat, gputime

ONE_KERNEL = "import double_cuda as cuda; cuda.launch()"
COUNT_SIGNALS = """
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    print("ready", flush=True)
    signal.sigwait([signal.SIGINT])
    print(2 if signal.sigtimedwait([signal.SIGINT], 1) else 1)
"""


def test_streams_arguments_and_exit_status_pass_through(record):
    run = record.run(
        ["sh", "-c", 'cat; echo "$1" >&2; exit 3', "sh", "--help"], status=3, input="in"
    )

    assert run.result.stdout == "in"
    assert run.result.stderr.startswith("--help\n")
    assert "exited with status 3" in run.text


def test_the_program_gets_the_same_signal_state_descriptors_and_environment(record):
    signals = "grep ^Sig[BI] /proc/self/status | cut -c1-7,18-"  # not glibc's own two
    probe = ["sh", "-c", f"{signals}; ls /proc/self/fd; env | sort"]
    plain = {
        name: value
        for name, value in record.environment.items()
        if not name.startswith(("LC_", "LANG"))
    }
    record.environment = plain
    bare = subprocess.run(
        probe, env=plain, cwd=record.folder, capture_output=True, text=True
    ).stdout

    lines = record.run(probe).result.stdout.splitlines()
    ours = (
        "GPUTIME_",
        "CUDA_GPUTIME_",
        "ACC_PROFLIB",
        "CUDA_INJECTION64_PATH",
        "NVTX_INJECTION64_PATH",
    )
    assert [line for line in lines if not line.startswith(ours)] == bare.splitlines()


def test_the_program_keeps_its_terminal(record):
    terminal, its_end = pty.openpty()
    command = [*GPUTIME, "sh", "-c", "test -t 0 && test -t 1 && test -t 2"]
    streams = {"stdin": its_end, "stdout": its_end, "stderr": its_end}
    assert (
        subprocess.run(command, env=record.environment, cwd=record.folder, **streams).returncode
        == 0
    )
    assert b"\x1b[" in os.read(terminal, 4096)


def test_a_program_killed_by_a_signal_kills_gputime_the_same_way(record):
    run = record.run(["sh", "-c", "kill -USR1 $$"], status=-signal.SIGUSR1)

    assert "was killed by SIGUSR1" in run.text


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_exactly_once(record, send):
    launcher, _ = record.start(record.script(COUNT_SIGNALS))
    assert launcher.stdout.readline() == "ready\n"
    send(launcher.pid, signal.SIGINT)

    assert launcher.communicate(timeout=60)[0] == "1\n"
    assert launcher.returncode == 0


def test_a_script_with_no_first_line_runs_as_in_a_shell(record, tmp_path):
    (tmp_path / "job").write_text("echo ran")
    (tmp_path / "job").chmod(0o755)

    assert record.run(["./job"]).result.stdout == "ran\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["./missing"], 127, "./missing does not exist"),
        (["notes.txt"], 127, "Did you mean ./notes.txt?"),
        (["reprot"], 127, "Did you mean `gputime report`?"),
        (["./notes.txt"], 126, "not executable"),
        (["./orphan"], 127, "interpreter"),
        (["-o", "no/folder/x", "true"], 125, "Cannot write the profile no/folder/x"),
        (["-o", "/proc/x", "true"], 125, "Cannot write the profile /proc/x"),
        (["-o", "notes.txt", "--force", "true"], 125, "never overwritten"),
        (["-o", ".", "--force", "true"], 125, "never overwritten"),
        (["--delay", "soon", "true"], 125, "Write it like 10s"),
        (["--skip", "1", "true"], 125, "need --range"),
        (["--cupti", "nowhere", "true"], 125, "There is no CUPTI at nowhere"),
        (["run"], 125, "Missing argument"),
        (["report"], 2, "no gputime profile in this folder"),
        (["report", "missing.gputime"], 2, "does not exist"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(tmp_path, arguments, status, message):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "orphan").write_text("#!/no/such/shell\n")
    (tmp_path / "orphan").chmod(0o755)
    result = gputime(*arguments, cwd=tmp_path)

    assert result.returncode == status
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "orphan"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_only_force_replaces_another_jobs_profile_and_other_files_stay(record):
    first = record.python(ONE_KERNEL)
    (first.path / "notes.txt").write_text("mine")

    refused = gputime("-o", first.path, "true", env=record.environment)
    assert refused.returncode == 125
    assert "add --force" in refused.stderr
    assert record.open(first.path).count("kernels") == 1

    assert gputime("-o", first.path, "--force", "true", env=record.environment).returncode == 0
    assert record.open(first.path).count("kernels") == 0
    assert (first.path / "notes.txt").read_text() == "mine"


def test_ranks_of_one_job_share_a_profile_even_with_force(record):
    old = record.python(ONE_KERNEL)
    command = record.script(ONE_KERNEL)
    launchers = [
        record.start(
            command, "--force", path=old.path, env={"SLURM_JOB_ID": "7", "SLURM_PROCID": str(rank)}
        )[0]
        for rank in range(4)
    ]
    assert [launcher.wait(120) for launcher in launchers] == [0] * 4

    assert record.open(old.path).rows("""
        SELECT rank, count(*) FROM kernels JOIN processes USING (process) GROUP BY ALL ORDER BY ALL
    """) == [(rank, 1) for rank in range(4)]


def test_the_default_name_has_the_program_and_job_and_report_finds_the_newest(record):
    environment = record.environment | {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"}
    command = record.script("pass", "train.py")
    for _ in range(2):
        gputime(*command, env=environment, cwd=record.folder)

    names = sorted(path.name for path in record.folder.glob("*.gputime"))
    assert names == ["train-7.0-2.gputime", "train-7.0.gputime"]
    report = json.loads(gputime("report", "--format", "json", cwd=record.folder).stdout)
    assert report["profile"] == "train-7.0-2.gputime"


def test_only_listed_variables_are_stored(record):
    run = record.python(ONE_KERNEL, env={"API_TOKEN": "hunter2", "CUDA_VISIBLE_DEVICES": "3"})

    assert run.profile.processes[0].state.variables == {"CUDA_VISIBLE_DEVICES": "3"}
    assert not any(
        b"hunter2" in file.read_bytes() for file in run.path.rglob("*.*") if file.is_file()
    )


@pytest.mark.parametrize(
    ("variables", "job", "rank"),
    [
        ({"PMIX_NAMESPACE": "prte@1", "SLURM_JOB_ID": "5", "PMIX_RANK": "2"}, "prte_1", 2),
        ({"SLURM_JOB_ID": "5", "SLURM_PROCID": "0", "RANK": "3"}, "5", 3),
        ({"TORCHELASTIC_RUN_ID": "../x", "RANK": "worker"}, ".._x", None),
        (
            {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_ERROR_FILE": "/t/none_ab/attempt_0/1/e"},
            "ab",
            None,
        ),
    ],
)
def test_job_and_rank_come_from_the_scheduler(variables, job, rank):
    found = find_job(variables, ["app"])

    assert (found.id, found.rank) == (job, rank)


def test_an_install_that_cannot_record_explains_itself(monkeypatch):
    monkeypatch.setattr(environment, "native_library", lambda name: None)
    with pytest.raises(GputimeError, match=r"no C\+\+ compiler.*Install g\+\+"):
        environment.find_collector()

    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(GputimeError, match="only reads profiles"):
        environment.find_collector()


def test_the_launcher_imports_nothing_heavy_before_the_program_starts():
    check = (
        "import sys, gputime.cli.main, gputime.cli.run, gputime.recording.launcher;"
        "print(*{'duckdb', 'numpy', 'rich'} & set(sys.modules))"
    )
    assert flat(subprocess.check_output([sys.executable, "-c", check], text=True)) == ""


def test_segments_that_piled_up_are_converted_together_and_announced_in_order(record, monkeypatch):
    source = "import os, double_cuda as cuda; os.kill(os.getppid(), 9); cuda.launch_many(600_000)"
    profile = record.python(source, status=-9).path
    (launch,), (folder,) = layout.read_invocations(profile), layout.process_folders(profile)
    segments, listener = layout.segment_numbers(folder), Mock()
    monkeypatch.setattr(compactor, "usable_cores", lambda: 16)

    with closing(compactor.Compactor(profile, launch.id, listener)) as converter:
        converter.convert_next(program_ended=True)
        converted_at_once = listener.part_added.call_count
        list(iter(partial(converter.convert_next, program_ended=True), False))

    assert len(segments) > converted_at_once == 4
    announced = [(each.args[0].segment, each.args[1]) for each in listener.part_added.mock_calls]
    assert announced == [(number, number == segments[-1]) for number in segments]
    assert list(folder.glob("*.log")) == []
    with open_profile(profile) as opened:
        assert opened.row("SELECT count(DISTINCT correlation) FROM kernels") == (600_000,)
