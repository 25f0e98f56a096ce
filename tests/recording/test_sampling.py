"""The sampler, on programs that use no GPU."""

import json
import os
import shutil
import signal
import sys
import time

import pytest

from gputime.profile import folder as layout
from tests.building import BUILD, TESTS, build, build_sampling_host, cxx_flags
from tests.pythons import MINORS, python
from tests.running import flat, gputime, line_of, wait_for
from tests.sampling_stress import sample_churn

FOUR_FUNCTIONS = """
    import json, time

    def spin(seconds):
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass

    class Modèle:
        def __init__(self):
            spin(0.3)

    def first(): spin(0.4)
    def second(): Modèle()
    def third(): list(spin(0.1) for _ in range(2))
    def fourth(): time.sleep(0.1)

    taken = {}
    for function in (first, second, third, fourth) * 3:
        began = time.perf_counter()
        function()
        taken[function.__name__] = taken.get(function.__name__, 0) + time.perf_counter() - began
    print(json.dumps(taken))
"""
STATES = """
    import gc, os, queue, tempfile, threading, time

    def until(seconds):
        end = time.perf_counter() + seconds
        return iter(lambda: time.perf_counter() > end, True)

    def hog():
        for _ in until(0.6): sum(range(10**5))

    def gil():
        threading.Thread(target=hog).start()
        for _ in until(0.5): time.sleep(0.0002)

    def garbage_collection(heap=[[each] for each in range(300_000)]):
        for _ in until(0.5): gc.collect()

    def blocked():
        threading.Event().wait(0.5)

    def file_io(block=bytes(1 << 20)):
        with tempfile.TemporaryFile(buffering=0) as file:
            for _ in until(0.5): os.pwrite(file.fileno(), block, 0)

    def running():
        for _ in until(0.5): pass

    for each in (gil, blocked, garbage_collection, file_io, running):
        each()
"""
HUNG = """
    import queue, threading

    def consume():
        queue.Queue().get()  # consumer

    threading.Thread(target=consume).start()
    print(flush=True)
    threading.Event().wait()  # main
"""
# Each sample, once for every frame of its stack.
UNDER = """
    WITH RECURSIVE under AS (
        SELECT process, thread, state, end_ns - start_ns AS ns, parent, function, file, line
        FROM host_samples JOIN frames USING (process, stack)
        UNION ALL SELECT under.process, thread, state, ns, frames.parent, frames.function, frames.file, frames.line
        FROM under JOIN frames ON frames.process = under.process AND frames.stack = under.parent)
"""


@pytest.mark.parametrize("minor", MINORS)
def test_known_shares_of_time_come_out_within_three_points(record, minor):
    run = record.run([python(minor), record.script(FOUR_FUNCTIONS, "entraînement 训练.py")[1]])

    taken = json.loads(run.result.stdout)
    sampled = dict(run.rows(f"{UNDER} SELECT function, sum(ns) FROM under GROUP BY ALL"))
    total_ns = sum(sampled[name] for name in taken)
    assert {name: sampled[name] / total_ns for name in taken} == pytest.approx(
        {name: seconds / sum(taken.values()) for name, seconds in taken.items()}, abs=0.03
    )
    assert run.rows("FROM frames WHERE file = '__init__'") == []


@pytest.mark.parametrize("minor", MINORS)
def test_each_state_is_told(record, minor):
    run = record.run([python(minor), record.script(STATES)[1]])

    states = dict(run.rows(f"{UNDER} SELECT function, mode(state) FROM under GROUP BY ALL"))
    wanted = ("gil", "blocked", "garbage_collection", "file_io", "running")
    assert {name: states[name] for name in wanted} == dict(zip(wanted, wanted, strict=True))


def test_a_thread_that_shares_its_core_is_still_seen_to_copy_a_file(record):
    run = record.python("""
        import os, tempfile, time
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        end = time.perf_counter() + 2
        for _ in range(4):
            if not os.fork():
                while time.perf_counter() < end: pass
                os._exit(0)

        def copy(block=bytes(1 << 20)):
            with tempfile.TemporaryFile(buffering=0) as file:
                while time.perf_counter() < end - 1: os.pwrite(file.fileno(), block, 0)
        def compute():
            while time.perf_counter() < end: pass
        copy(), compute()
    """)

    states = dict(run.rows(f"{UNDER} SELECT function, mode(state) FROM under GROUP BY ALL"))
    assert (states["copy"], states["compute"]) == ("file_io", "running")


def test_children_are_sampled_whether_forked_or_started_through_a_shell(record):
    program = record.script("""
        import os, subprocess, sys, time
        def forked(): time.sleep(1)
        if not os.fork():
            forked()
            os._exit(0)
        source = "def started(): __import__('time').sleep(1)\\nstarted()"
        subprocess.run(["sh", "-c", 'sleep 0.2; exec "$@"', "sh", sys.executable, "-c", source])
    """)
    run = record.run(["sh", "-c", 'sleep 0.2; exec "$@"', "sh", *program])

    rows = run.rows(
        f"""{UNDER} SELECT DISTINCT function, parent_pid = (SELECT pid FROM processes WHERE process = 0), thread = pid
        FROM under JOIN processes USING (process) WHERE function IN ('forked', 'started') ORDER BY ALL"""
    )
    assert rows == [("forked", True, True), ("started", True, True)]


def test_a_run_with_no_gpu_says_where_the_cpu_time_went(record):
    (record.folder / "site-packages/heavy").mkdir(parents=True)
    (record.folder / "site-packages/heavy/__init__.py").write_text("import time; time.sleep(0.8)")
    source = "import heavy, time\ndef work(): time.sleep(0.4)\nwork()"
    run = record.python(source, env={"PYTHONPATH": str(record.folder / "site-packages")})

    first, second, *_ = run.report["host"]["functions"]
    assert [(each["chore"], each["name"]) for each in (first, second)] == [
        ("importing", "heavy"),
        (None, "work"),
    ]
    assert "CPU time, by samples: importing heavy (" in run.text


@pytest.mark.parametrize("victim", ["program", "both", "nobody"])
def test_a_hung_or_killed_program_shows_each_threads_last_stack(record, load, victim):
    command = record.script(HUNG)
    launcher, path = record.start(command)
    launcher.stdout.readline()
    lines = [line_of(command[1], each) for each in ("# main", "# consumer")]
    wait_for(lambda: all(f"program.py:{each})" in gputime("report", path).stdout for each in lines))
    if victim == "both":
        os.killpg(launcher.pid, signal.SIGKILL)
    elif victim == "program":
        os.kill(layout.read_invocations(path)[0].program_pid, signal.SIGKILL)
    if victim != "nobody":
        launcher.wait()

    (seen,) = load(path).report["last_seen"]
    own = [
        [frame["line"] for frame in each["frames"] if "program.py" in frame["file"]]
        for each in seen["stacks"]
    ]
    assert own == [[lines[0]], [lines[1]]]
    assert {each["state"] for each in seen["stacks"]} == {"blocked"}


def test_an_idle_thread_takes_few_rows_and_stacks_none_takes_no_samples(record):
    source = "import time; time.sleep(1.5)"
    run = record.python(source)

    (log,) = run.profile.sampling.logs
    assert log.row_count("sample_runs") < run.count("host_samples") / 3
    assert layout.samples_folders(record.python(source, "--stacks", "none").path) == []


def test_samples_keep_to_delay_and_duration(record):
    run = record.python("import time; time.sleep(2)", "--delay", "0.5s", "--duration", "0.5s")

    first_ns, last_ns = run.rows("SELECT min(start_ns), max(start_ns) FROM host_samples")[0]
    assert first_ns >= 450e6
    assert last_ns - first_ns <= 500e6


@pytest.mark.parametrize("period", [(), ("--every", "1h")])
def test_a_sampler_that_wakes_late_ends_its_samples_with_the_window(record, load, period):
    command = record.script("import time; time.sleep(0.3); print(flush=True); time.sleep(4)")
    launcher, path = record.start(command, "--duration", "2s", *period)
    launcher.stdout.readline()
    launcher.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    launcher.send_signal(signal.SIGCONT)
    launcher.communicate()

    assert load(path).value("SELECT max(end_ns) - min(start_ns) FROM host_samples") <= 2e9


def test_where_reading_is_forbidden_there_is_a_note_and_the_rest_works(record, load):
    refusing = build(
        "no_reading", [TESTS / "programs/refusing.cpp"], *cxx_flags(), "-DREFUSE_READING"
    )
    command = record.script("import time, double_cuda; double_cuda.launch(); time.sleep(0.3)")
    launcher, path = record.start(command, inside=[refusing])
    text, run = flat(launcher.communicate()[1]), load(path)

    assert "does not let gputime sample the stacks of the program" in text
    assert (run.problems, run.count("kernels"), run.count("host_samples")) == ({}, 1, 0)


def test_damaged_samples_get_a_note_and_cost_nothing_else(record, load):
    path = record.python("import time, double_cuda; double_cuda.launch(); time.sleep(0.3)").path
    (file,) = path.glob("samples-*/*/sampled_frames.parquet")
    file.write_bytes(file.read_bytes()[:-9])
    run = load(path)

    assert (run.problems, list(run.notes)) == ({}, ["host_samples_missing"])
    assert run.count("host_samples") > 0


def test_force_removes_the_earlier_samples(record):
    path = record.python("import time; time.sleep(0.2)").path
    gputime("-o", path, "--force", sys.executable, "-c", "import time; time.sleep(0.2)")

    assert len(layout.samples_folders(path)) == 1


def test_exports_keep_the_samples(record, load, tmp_path):
    run = record.python("""
        import os, time, double_cuda
        def in_child(): time.sleep(0.6)
        if not os.fork():
            in_child()
            os._exit(0)
        double_cuda.launch()
        os.wait()
    """)
    for to, name, *more in (
        ("gputime", "copy.zip"),
        ("gputime", "cut", "--process", 0),
        ("chrome", "trace.json"),
    ):
        assert gputime("export", run.path, "--to", to, "-o", tmp_path / name, *more).returncode == 0

    every = "FROM host_samples LEFT JOIN frames USING (process, stack) ORDER BY ALL"
    assert load(tmp_path / "copy.zip").rows(every) == run.rows(every)
    assert load(tmp_path / "cut").count("host_samples") == run.count(
        "host_samples WHERE process = 0"
    )
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert ("stack_sample", "in_child") in {(each.get("cat"), each["name"]) for each in events}
    imported = load(tmp_path / "trace.json")
    assert (imported.count("processes"), imported.count("ranges"), imported.problems) == (1, 0, {})


@pytest.mark.parametrize("minor", MINORS)
def test_no_frame_is_invented_while_frames_are_freed(minor, tmp_path):
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * bool(
        os.environ.get("TEST_SANITIZERS")
    )
    host = build_sampling_host(*flags, folder=BUILD / f"sampler{len(flags)}")
    # Older sanitizer runtimes cannot cope with the address randomisation of newer kernels.
    fixed_addresses = ["setarch", "-R"] if shutil.which("setarch") else []
    counts, invented = sample_churn(
        [*fixed_addresses, host], python(minor), 3, tmp_path / "samples"
    )

    assert invented == []
    assert {"calls", "code", "coroutines", "fails", "generators"} <= counts.keys()
