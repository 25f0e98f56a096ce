"""`gputime top`, and how it follows a growing log."""

import os
import pty
import random
import signal
import subprocess
import termios

import pytest

from gputime.analyses.live import Now, ProcessNow
from gputime.profile import folder as layout
from gputime.profile.metadata import ProcessState
from gputime.recording.raw_log import Segment
from gputime.reports.top_text import top_lines
from gputime.sources import following
from tests.looping import LOOP
from tests.running import GPUTIME, flat, gputime, line_of, wait_for

MANY_CHUNKS = """
    import os, double_cuda as cuda
    from double_flush import flush
    for _ in range(40):
        cuda.launch("step", ns=1), flush()
    os.kill(os.getppid(), 9)  # the launcher, so that the log stays a log
"""


def test_top_shows_the_step_the_memory_and_a_stuck_process(record):
    launcher, path = record.start([*record.script(LOOP), "2", "99", "hang"])
    launcher.stdout.readline()

    wait_for(lambda: "In cudaDeviceSynchronize for" in gputime("top", path).stdout)
    for width in (80, 160):
        screen = gputime(
            "top", path, env=record.environment | {"COLUMNS": str(width), "LINES": "24"}
        ).stdout
        assert max(map(len, screen.splitlines())) <= width and screen.count("\n") < 24
        assert "Step: 1" in screen and "holds 5.00 MB" in flat(screen)
        assert f"program.py:{line_of(record.folder / 'program.py', '# first')}" in screen


def test_top_draws_again_in_a_terminal_until_the_recording_ends(record):
    _, path = record.start([*record.script(LOOP), "5", "99"], "--keep-last", "1s")
    wait_for((path / "manifest.json").exists)
    wait_for(lambda: layout.read_invocations(path))
    ours, theirs = pty.openpty()

    top = subprocess.Popen([*GPUTIME, "top", path], stdout=theirs)
    os.close(theirs)
    written = subprocess.run(["cat"], stdin=ours, capture_output=True, timeout=120).stdout
    os.close(ours)

    assert top.wait() == 0
    screens = written.decode().split("\x1b[J\x1b[H")
    assert "has run for" in screens[1] and "ran for" in screens[-1] and "Ended" in screens[-1]


def test_top_refuses_what_is_no_recording(make, tmp_path):
    assert "is not a recording" in gputime("top", make([]).path).stderr
    assert "absent does not exist" in flat(gputime("top", tmp_path / "absent").stderr)


def test_top_does_not_take_the_pause_between_two_windows_for_a_hang(record):
    _, path = record.start([*record.script(LOOP), "99", "99"], "--every", "1h", "--duration", "1s")

    wait_for(lambda: "with the recording paused" in gputime("top", path).stdout)


def test_top_lists_every_stuck_rank_with_the_longest_first_and_knows_a_killed_job():
    ranks = [
        ProcessNow(ProcessState(pid=rank, rank=rank), 0, 0, "cudaStreamSynchronize", rank * 10**9)
        for rank in range(14)
    ]
    running, killed = (
        [str(each) for each in top_lines(Now(["train"], 10**10, has_ended, ranks, None), 160, 24)]
        for has_ended in (False, True)
    )

    assert running[2].startswith("In cudaStreamSynchronize for 2 to 13 s  12 processes: rank 13, ")
    assert running[3] == "Working  2 processes: rank 0, rank 1"
    assert killed[2].startswith("Ended early") and "gputime report" in killed[3]


@pytest.mark.parametrize(
    ("ending", "status"), [(b"xq", 0), (b"\x03", 0), (signal.SIGTERM, -signal.SIGTERM)]
)
def test_top_ends_on_a_key_or_a_signal_and_leaves_the_terminal_as_it_was(
    record, resources, ending, status
):
    _, path = record.start([*record.script(LOOP), "99", "99"])
    wait_for(lambda: path.exists() and layout.process_folders(path))
    ours, theirs = pty.openpty()
    resources.callback(os.close, ours), resources.callback(os.close, theirs)
    mode = termios.tcgetattr(theirs)
    top = subprocess.Popen(
        ["setsid", "--ctty", *GPUTIME, "top", path],
        stdin=theirs,
        stdout=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `&` ignores it
    )
    resources.callback(top.kill)
    wait_for(lambda: termios.tcgetattr(theirs) != mode)

    os.write(ours, ending) if isinstance(ending, bytes) else top.send_signal(ending)

    assert top.wait(60) == status
    assert termios.tcgetattr(theirs) == mode


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_log_that_grows_by_any_pieces_reads_like_the_finished_one(
    record, tmp_path, monkeypatch, is_whole
):
    (log,) = record.python(MANY_CHUNKS, status=-9).path.glob("*-*-*/*.log")
    data = log.read_bytes()
    monkeypatch.setattr(following, "_RECENT_BYTES", len(data) // 4)
    follower = following.LogFollower(tmp_path)

    for size in [*sorted(random.Random(0).sample(range(len(data)), 100)), len(data)]:
        (tmp_path / log.name).write_bytes(data[:size])
        segment = follower.newest(is_whole)

    read, wanted = (
        [(chunk.sequence, chunk.sections) for chunk in each.chunks]
        for each in (segment, Segment(data))
    )
    assert read == wanted[-len(read) :]
    assert (len(read) == len(wanted)) is is_whole
