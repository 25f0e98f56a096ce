"""Later records depend on frames, devices, names and windows, so no one chunk may take those along."""

import shutil
import struct

from gputime.recording.raw_log import Segment
from tests.running import line_of

STEPS = """
    import ctypes, os, threading, nvtx, double_cuda as cuda
    from double_flush import flush

    def step(name):
        cuda.launch(name, ns=1)  # in step

    def short_lived():
        ctypes.CDLL(None).prctl(15, b"short-lived")
        step("other thread")

    for number in range({steps}):
        cuda.profiler_start()
        step("early")  # from the loop
        if number == 1:
            thread = threading.Thread(target=short_lived)
            thread.start(); thread.join()
        if number == 2:
            step("late")  # a new stack inside known frames
        flush()
        cuda.profiler_stop()
    os.kill(os.getppid(), 9)  # the launcher, so that the log stays a log
"""
LINES = """
    SELECT DISTINCT frame.line, caller.line, frame.file
    FROM calls LEFT JOIN frames wrapper USING (stack)
    LEFT JOIN frames launch ON launch.stack = wrapper.parent
    LEFT JOIN frames frame ON frame.stack = launch.parent
    LEFT JOIN frames caller ON caller.stack = frame.parent
    WHERE calls.kind = 'launch'
"""


def chunk_ends(data):
    end = 0
    while end < len(data):
        end += 16 + struct.unpack_from("<I", data, end + 12)[0]
        yield end


def assert_nothing_shared_is_lost(run, program):
    assert {(line, file) for line, _, file in run.rows(LINES)} == {
        (line_of(program, "# in step"), str(program))
    }
    assert None not in {caller for _, caller, _ in run.rows(LINES)}
    assert run.rows("SELECT name, multiprocessors FROM devices") == [("Double GPU", 100)]
    assert run.count("calls ANTI JOIN threads USING (thread)") == 0


def test_whichever_chunk_is_damaged_the_others_keep_lines_names_and_windows(record):
    run = record.python(STEPS.format(steps=4), "--paused", status=-9)
    (log,) = run.path.glob("*-*-*/*.log")
    whole = log.read_bytes()
    windows = run.rows("FROM windows ORDER BY start_ns")
    calls = []

    for end in chunk_ends(whole):
        log.write_bytes(whole[: end - 1] + bytes([whole[end - 1] ^ 1]) + whole[end:])
        damaged = record.open(run.path)
        assert_nothing_shared_is_lost(damaged, record.folder / "program.py")
        assert damaged.count("threads WHERE system_name = 'short-lived'") == 1
        assert damaged.rows("FROM windows ORDER BY start_ns") == windows
        calls.append(damaged.count("calls"))

    assert len(windows) == 4
    assert sum(6 - each for each in calls) == 6  # each call was lost with exactly one chunk


def test_the_copies_of_a_frame_are_few_and_make_one_row(record):
    run = record.python(STEPS.format(steps=200), status=-9)
    segment = Segment(next(run.path.glob("*-*-*/*.log")).read_bytes())
    stacks = segment.records("frames")["stack"].tolist()

    assert len(segment.chunks_with("calls")) >= 200
    assert 2 <= max(map(stacks.count, stacks)) <= 6
    assert len(segment.records("devices")["device"]) <= 6
    assert run.count(run.profile.collected("frames")) == len(set(stacks))


def test_a_lost_part_leaves_the_later_ones_their_lines(record):
    run = record.python("""
        import double_cuda as cuda
        def step():
            cuda.launch_many(2000)  # in step
        for _ in range(90):
            step()
            cuda.synchronize()
    """)
    shutil.rmtree(next(run.path.glob("*-*-*/000000")))

    assert 0 < run.count("calls WHERE kind = 'launch'") < 180_000
    assert_nothing_shared_is_lost(run, record.folder / "program.py")


def test_what_a_full_disk_refused_is_written_again(record):
    run = record.python("""
        import resource, double_cuda as cuda
        from double_flush import flush
        def step():
            cuda.launch()  # in step
        for number in range(10):
            limit = 1 if number < 8 else resource.RLIM_INFINITY
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            step()
            flush()
    """)

    assert run.count("calls") == 2
    assert_nothing_shared_is_lost(run, record.folder / "program.py")
