"""Commands under signals, limits, closed streams and unusual folder names."""

import json
import os
import resource
import signal
import subprocess
from functools import partial

import pytest

from gputime.errors import GputimeError
from gputime.exporters.export import write_whole
from tests.profiles import kernel, write_profile
from tests.running import GPUTIME, clean_environment, gputime, wait_for

ENDLESS = "SELECT sum(hash(i)) FROM range(1000000000000000) AS each(i)"
LATIN_1 = os.fsdecode(b"caf\xe9")
# Python imports this in the command. It holds an import or an export once that has written a file.
HOLD = """
import os, pathlib, sys, time
def hold(event, arguments):
    if event == "os.rename" and os.environ["HOLD_AT"] in str(arguments[0]):
        pathlib.Path(os.environ["HELD"]).touch()
        time.sleep(600)
sys.addaudithook(hold)
"""
EVENT = {"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 1, "dur": 2, "args": {}}


@pytest.fixture
def profile(tmp_path):
    return write_profile(tmp_path / "p.gputime", [kernel(n, n + 1) for n in range(5000)])


@pytest.fixture
def start(tmp_path, resources):
    (tmp_path / "tmp").mkdir()

    def start_command(*arguments, **variables):
        process = subprocess.Popen(
            [*GPUTIME, *map(str, arguments)], env=clean_environment(TMPDIR=tmp_path / "tmp", **variables),
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True,
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        )  # fmt: skip
        resources.callback(process.kill)
        return process

    return start_command


def cpu_ticks(pid):
    with open(f"/proc/{pid}/stat") as file:  # noqa: PTH123
        return int(file.read().rpartition(")")[2].split()[11])


def test_ctrl_c_stops_a_query_inside_duckdb(profile, start, tmp_path):
    query = start("query", profile, ENDLESS)
    wait_for(lambda: any((tmp_path / "tmp").glob("gputime-*")))
    ticks = cpu_ticks(query.pid)
    wait_for(lambda: cpu_ticks(query.pid) > ticks + 50)
    query.send_signal(signal.SIGINT)

    assert (query.communicate(timeout=20), query.returncode) == (("", ""), 130)
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.parametrize(
    ("number", "hold_at", "status"),
    [
        (signal.SIGTERM, "imported", -15),
        (signal.SIGHUP, "draft", -1),
        (signal.SIGINT, "draft", 130),
    ],
)
def test_a_stopped_import_or_export_leaves_nothing(start, tmp_path, number, hold_at, status):
    (tmp_path / "sitecustomize.py").write_text(HOLD)
    (tmp_path / "t.json").write_text(json.dumps({"traceEvents": [EVENT]}))
    (tmp_path / "out").mkdir()
    export = start(
        "export", tmp_path / "t.json", "--to", "gputime", "-o", tmp_path / "out" / "t.gputime",
        PYTHONPATH=tmp_path, HOLD_AT=hold_at, HELD=tmp_path / "held",
    )  # fmt: skip
    wait_for((tmp_path / "held").exists)
    export.send_signal(number)

    assert (export.communicate(timeout=20), export.returncode) == (("", ""), status)
    assert [*(tmp_path / "tmp").iterdir(), *(tmp_path / "out").iterdir()] == []


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="workers need two cores")
def test_ctrl_c_ends_the_workers_of_a_cross_rank_report(start, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HOLD)
    files = [tmp_path / f"rank{rank}.json" for rank in range(8)]
    for file in files:
        file.write_text(json.dumps({"traceEvents": [EVENT]}))
    report = start(
        "report", "--ranks", *files, PYTHONPATH=tmp_path, HOLD_AT="imported", HELD=tmp_path / "held"
    )
    wait_for((tmp_path / "held").exists)
    os.killpg(report.pid, signal.SIGINT)

    assert (report.communicate(timeout=20), report.returncode) == (("", ""), 130)
    assert list((tmp_path / "tmp").iterdir()) == []


def test_folder_names_need_not_be_utf8(record, tmp_path):
    record.folder = folder = tmp_path / LATIN_1
    folder.mkdir()
    environment = record.environment | {"TMPDIR": str(folder)}
    run = partial(gputime, env=environment, cwd=folder)
    program = record.script("import double_cuda as cuda; cuda.launch_many(3)")
    name = f"{LATIN_1}.gputime"

    assert "All 3 kernel launches" in run(*record.options, "-o", name, *program).stderr
    assert not list(folder.rglob("*.log"))
    assert run("view", name, "-o", f"{LATIN_1}.html").stderr == ""
    assert run("diff", name, name, "--format", "json").stderr == ""
    for to, ending in (("gputime", "zip"), ("nvprof", "nvvp"), ("chrome", "json")):
        assert run("export", name, "--to", to, "-o", f"{LATIN_1}.{ending}").stderr == ""
        report = run("report", f"{LATIN_1}.{ending}", "--format", "json")
        assert json.loads(report.stdout)["capture"]["counts"]["kernels"] == 3


def test_the_suggested_command_finds_a_profile_whose_name_is_not_utf8(tmp_path):
    report = gputime("-o", f"{LATIN_1}.gputime", "true", cwd=tmp_path).stderr
    name = report.rpartition("`gputime report ")[2].split()[0].rstrip("`")

    assert subprocess.run(["bash", "-c", f"test -d {name}"], cwd=tmp_path).returncode == 0


def test_a_problem_that_names_such_a_folder_is_stored(record, double):
    (folder := record.folder / LATIN_1).symlink_to(double)
    record.options = ("--cupti", folder)
    run = record.run(["true"], env={"DOUBLE_DRIVER_CUDA": "12020"})

    assert "CUDA 13" in run.profile.invocations[0].set_up_problem.message


def assert_one_message(result, words):
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr
    assert words in result.stderr


@pytest.mark.parametrize("to", ["nvprof", "gputime", "chrome"])
def test_an_export_that_does_not_fit_gives_one_message(profile, tmp_path, to):
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (500, 500))
    result = gputime("export", profile, "--to", to, "-o", "out", cwd=tmp_path, preexec_fn=limit)

    assert_one_message(result, "Cannot write out")
    assert list(tmp_path.iterdir()) == [profile]


def test_a_full_database_is_called_a_full_disk(tmp_path):
    def write(draft):
        import sqlite3

        sqlite3.connect(draft).executescript("PRAGMA max_page_count = 1; CREATE TABLE t(a)")

    with pytest.raises(GputimeError, match=r"Cannot write .*disk is full\. Free some space"):
        write_whole(tmp_path / "out", write)


def test_a_low_limit_on_memory_gives_one_message_and_never_costs_a_recording(record, profile):
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (200 << 20, 200 << 20))
    assert_one_message(gputime("report", profile, preexec_fn=limit), "ulimit -v")

    result = gputime("-o", "low", "sh", "-c", "exit 3", cwd=record.folder, preexec_fn=limit)
    assert (result.returncode, len(result.stderr.splitlines())) == (3, 1)
    assert record.open(record.folder / "low").profile.invocations[0].status == 3


def test_a_closed_or_full_stdout_fails_only_a_command_that_prints(profile, tmp_path):
    closed = partial(os.close, 1)
    assert_one_message(gputime("report", profile, preexec_fn=closed), "Standard output is closed")
    assert_one_message(gputime("--help", preexec_fn=closed), "Standard output is closed")
    export = gputime("export", profile, "--to", "chrome", "-o", tmp_path / "t", preexec_fn=closed)
    assert (export.returncode, export.stderr) == (0, "")

    def full():
        os.dup2(os.open("/dev/full", os.O_WRONLY), 1)

    assert_one_message(gputime("query", profile, "SELECT 1", preexec_fn=full), "No space left")


def test_a_reader_that_has_had_enough_ends_the_command_quietly(profile, start):
    query = start("query", profile, "FROM range(1000000)", "--format", "csv")
    query.stdout.close()

    assert (query.wait(60), query.stderr.read()) == (141, "")
