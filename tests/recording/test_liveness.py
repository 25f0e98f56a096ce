"""A stored pid may name another process by the time, or in the place, that it is read."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.running import GPUTIME, flat, gputime, wait_for

WAITS = "import double_cuda as cuda; cuda.launch(); print(flush=True); input()"
# Pids of its own and the host's name, as with `docker run --network host`.
CONTAINER = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]


@pytest.fixture
def container():
    if not shutil.which("unshare") or subprocess.run([*CONTAINER, "true"]).returncode:
        pytest.skip("this machine allows no pid namespaces")
    return CONTAINER


def run_in(container, *arguments, **options):
    return subprocess.run(
        [*container, *GPUTIME, *arguments], capture_output=True, text=True, **options
    )


def rewrite(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def killed_with_its_launcher(record, **options):
    launcher, path = record.start(record.script(WAITS), **options)
    launcher.stdout.readline()
    os.killpg(launcher.pid, signal.SIGKILL)
    launcher.communicate()
    return path


def test_a_program_that_was_seen_to_die_stays_dead_when_its_pid_is_taken(record):
    run = record.python(
        "import os, time, double_cuda; double_cuda.launch(); time.sleep(1); os._exit(0)"
    )
    (index,) = run.path.glob("*-*-*/*/part.json")
    rewrite(index, lambda part: part["process"].update(pid=os.getpid()))

    assert list(run.problems) == ["ended_early"]


def test_a_killed_launcher_is_not_the_process_that_has_its_pid_now(record):
    path = killed_with_its_launcher(record)
    (launch,) = path.glob("launch-*.json")
    rewrite(launch, lambda content: content.update(pid=os.getpid()))

    wait_for(lambda: "still_running" not in record.open(path).problems, seconds=20)
    assert "ended_early" in record.open(path).problems
    assert "any more" in gputime("start", path).stderr
    assert gputime(*record.options, "--force", "-o", path, "true").returncode == 0


@pytest.mark.parametrize("unknown", [(), ("pid_space", "pid_birth")])
def test_a_live_recording_is_not_replaced(record, unknown):
    launcher, path = record.start(record.script(WAITS))
    launcher.stdout.readline()
    (launch,) = path.glob("launch-*.json")
    wait_for(lambda: json.loads(launch.read_text())["program_pid"])
    rewrite(launch, lambda content: [content.pop(key) for key in unknown])
    result = gputime(*record.options, "--force", "-o", path, "true")

    assert f"still being recorded, by pid {launcher.pid}" in flat(result.stderr)


def test_a_restarted_container_replaces_the_profile_of_the_killed_one(record, container):
    path = killed_with_its_launcher(record, inside=container)
    result = run_in(container, *record.options, "--force", "-o", path, "true")

    assert result.returncode == 0, result.stderr


def test_a_recording_is_read_and_stopped_from_another_container(record, container):
    launcher, path = record.start(record.script(WAITS))
    launcher.stdout.readline()

    assert "Still running" in run_in(container, "report", path).stdout
    assert "in 1 process" in run_in(container, "stop", path).stderr
