import json
import os
import shutil
import signal
import stat
import time

import pytest

from tests.running import GPUTIME, flat, gputime, wait_for

THOUSAND = """
    import ctypes, os, signal, sys, time, double_cuda as cuda
    cuda.launch_many(1000)
"""
POOL = """
    import multiprocessing, sys, double_cuda as cuda

    def work():
        cuda.launch_many(100)
        cuda.synchronize()

    if __name__ == "__main__":
        workers = [multiprocessing.get_context(sys.argv[1]).Process(target=work) for _ in range(2)]
        for each in workers: each.start()
        for each in workers: each.join()
"""
UNTIL_TOLD = """
    import sys, double_cuda as cuda
    cuda.init()
    for line in sys.stdin:
        name, count = line.split()
        cuda.launch_many(int(count), name)
        cuda.synchronize()
        print("done", flush=True)
"""


def tell(launcher, name, count=10):
    print(name, count, file=launcher.stdin, flush=True)
    assert launcher.stdout.readline() == "done\n"
    time.sleep(0.02)  # CPython misses a signal that comes just before its next read blocks


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os._exit(3)", 3),
        ("os.abort()", -signal.SIGABRT),
        ("ctypes.string_at(0)", -signal.SIGSEGV),
    ],
)
def test_a_sudden_end_keeps_all_finished_kernels_and_the_exit_status(record, ending, status):
    run = record.python(f"{THOUSAND}    time.sleep(1); {ending}", status=status)

    assert run.count("kernels") == 1000
    assert list(run.problems) == ["ended_early"]


def test_a_kernel_that_never_ends_hides_only_the_rest_of_its_buffer(record):
    source = """
        import os, time, double_cuda as cuda
        cuda.launch_many(5, "before")
        cuda.launch("persistent", ns=10**12, stream=9)
        cuda.launch_many(1000, "after")
        time.sleep(1)
        os._exit(0)
    """
    run = record.python(source)

    assert run.count("kernels WHERE name = 'before'") == 5
    assert 1000 - 18 <= run.count("kernels WHERE name = 'after'") <= 1000
    assert "missing_kernels" in run.problems


def test_records_read_while_their_buffer_was_withheld_are_not_read_again(record):
    run = record.python("""
        import double_cuda as cuda
        cuda.launch("long", ns=600_000_000, stream=9)
        cuda.launch_many(1000)
        cuda.synchronize()
    """)

    assert run.rows("SELECT count(*), count(DISTINCT correlation) FROM kernels") == [(1001, 1001)]
    assert run.problems == {}


def test_what_a_scheduler_killed_with_its_launcher_is_still_read(record):
    launcher, path = record.start(
        record.script(
            f"{THOUSAND}    signal.signal(15, signal.SIG_IGN); print(flush=True); time.sleep(60)"
        )
    )
    launcher.stdout.readline()
    os.killpg(launcher.pid, signal.SIGTERM)
    wait_for(lambda: record.open(path).count("kernels") == 1000)
    os.killpg(launcher.pid, signal.SIGKILL)
    launcher.wait()

    wait_for(lambda: list(record.open(path).problems) == ["ended_early"])
    assert "1,000 kernels" in gputime("report", path).stdout


def test_failed_allocations_faults_and_resets_keep_earlier_work(record):
    source = f"""{THOUSAND}
    cuda.call("cudaDeviceReset")
    cuda.launch_many(5)
    cuda.call("cudaMalloc", result=2)
    cuda.call("cudaDeviceSynchronize", result=700), cuda.call("cudaFree", result=700)
    sys.exit(1)
    """
    run = record.python(source, status=1)

    assert run.count("kernels") == 1005
    assert "The GPU ran out of memory at program.py:7" in run.text
    assert (
        "failed with cudaErrorIllegalAddress (2 calls in all): an earlier kernel faulted"
        in run.text
    )


def test_ctrl_c_after_a_million_launches_gives_the_report(record):
    launcher, _ = record.start(record.script(UNTIL_TOLD))
    for _ in range(20):
        tell(launcher, "work", 50_000)
    os.killpg(launcher.pid, signal.SIGINT)

    assert launcher.wait(120) == -signal.SIGINT
    assert "1,000,000 kernels" in launcher.stderr.read()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pool_workers_that_exit_at_once_keep_all_their_kernels(record, method):
    run = record.run([*record.script(POOL), method])

    assert run.rows("SELECT count(*) FROM kernels GROUP BY process") == [(100,), (100,)]


def test_a_child_forked_after_cuda_began_repeats_nothing_and_has_its_own_ranges(record):
    run = record.python(f"""{THOUSAND}
    import nvtx
    nvtx.push_range("parent")
    for name in (None, "child"):
        if os.fork() == 0:
            if name:
                nvtx.mark(name)
            sys.exit()
        os.wait()
    nvtx.pop_range()
    """)

    assert (run.count("kernels"), run.count("calls")) == (1000, 1000)
    assert run.rows("SELECT process, name FROM ranges ORDER BY ALL") == [
        (0, "parent"),
        (1, "child"),
    ]
    assert run.report["capture"]["complete"]


def test_exec_keeps_the_work_of_both_programs(record):
    run = record.python(f"""{THOUSAND}
    cuda.synchronize()
    if len(sys.argv) == 1:
        os.execv(sys.executable, [sys.executable, __file__, "again"])
    """)

    assert run.rows("SELECT count(*) FROM kernels GROUP BY process") == [(1000,), (1000,)]
    assert run.value("SELECT count(DISTINCT pid) FROM processes") == 1


def test_when_the_disk_fills_the_program_finishes_and_the_report_says_from_when(record):
    run = record.python(f"""{THOUSAND}
    import resource
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    cuda.synchronize()
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    cuda.launch_many(1000)
    print("result")
    """)

    assert run.result.stdout == "result\n"
    assert run.count("kernels") == 1000
    assert (
        "could not be written (File too large): data after"
        in run.problems["write_failed"]["message"]
    )


def test_recording_goes_on_when_there_is_room_again_and_the_loss_is_counted(record):
    run = record.python("""
        import resource, time, double_cuda as cuda
        cuda.init()
        for limit, name in ((20_000, "lost"), (resource.RLIM_INFINITY, "kept")):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            cuda.launch_many(1000, name)
            time.sleep(0.5)
    """)

    assert run.count("kernels WHERE name = 'kept'") == 1000
    assert {"write_failed", "unwritten"} <= run.problems.keys()


def test_when_the_folder_vanishes_the_program_finishes_and_gputime_says_when(record):
    launcher, path = record.start(record.script(UNTIL_TOLD))
    tell(launcher, "before")
    shutil.rmtree(path)
    tell(launcher, "after")
    errors = launcher.communicate(timeout=60)[1]

    assert launcher.returncode == 0
    assert "moved or deleted about" in errors
    assert not path.exists()


def test_a_stalled_disk_holds_nothing_up_and_the_loss_is_counted(record):
    run = record.python("""
        import glob, os, time, double_cuda as cuda
        cuda.init()
        (log,) = glob.glob(os.environ["GPUTIME_PROFILE"] + "/*-*-*/*.log")
        os.mkfifo(log + ".pipe")
        os.link(log, log + ".real")
        os.rename(log + ".pipe", log)  # opening a pipe that nobody reads blocks
        cuda.launch_many(400_000)
        cuda.synchronize()
        with open(log, "rb") as pipe:
            os.rename(log + ".real", log)
            pipe.read()
    """)

    assert "unwritten" in run.problems
    assert 0 < run.count("kernels") < 400_000


def test_a_program_that_closes_every_descriptor_is_still_recorded(record):
    run = record.python(
        f"{THOUSAND}    cuda.synchronize(); os.closerange(3, 1000); cuda.launch_many(1000)"
    )

    assert run.count("kernels") == 2000


def test_a_tool_that_comes_second_takes_nothing_and_one_that_came_first_is_named(record):
    subscribe = "print(cuda.library.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), cuda.library.getpid, None))"
    second = record.python(f"{THOUSAND}    {subscribe}; cuda.launch_many(1000)")
    first = record.python(f"import ctypes, double_cuda as cuda; {subscribe}; cuda.launch()")

    assert (second.result.stdout, second.count("kernels"), second.problems) == ("39\n", 2000, {})
    assert list(first.problems) == ["cupti_held"]
    assert "Another tool (my own tracer) took CUPTI first" in first.text


def test_in_a_long_run_memory_stays_flat_and_logs_become_parquet_meanwhile(record):
    launcher, path = record.start(
        record.script("""
            import sys, time, nvtx, double_cuda as cuda
            for lap in range(40):
                for step in range(2000):
                    with nvtx.annotate("step"):
                        cuda.launch_many(10)
                cuda.synchronize()
                time.sleep(0.02)
                if lap in (15, 39):
                    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], flush=True)
            sys.stdin.read()
        """)
    )
    early_kib, late_kib = (int(launcher.stdout.readline()) for _ in range(2))

    assert late_kib - early_kib < 40_000  # the records in between take 75 MB
    wait_for(lambda: len(list(path.glob("*-*-*/*.log"))) == 1)
    assert "800,000 kernels" in launcher.communicate(timeout=120)[1]


def test_max_size_stops_the_recording_and_not_the_program(record):
    source = """
        import time, double_cuda as cuda
        for _ in range(100):
            cuda.launch_many(1000)
            time.sleep(0.01)
        print("finished")
    """
    run = record.python(source, "--max-size", "1MB")

    assert run.result.stdout == "finished\n"
    assert list(run.problems) == ["max_size"]
    assert "Recording stopped at" in run.text
    assert 0 < run.count("kernels") < 100_000
    assert sum(file.stat().st_size for file in run.path.rglob("*")) < 10**6


def test_a_hung_program_shows_its_calls_ranges_and_last_work(record):
    _, path = record.start(
        record.script("""
            import nvtx, double_cuda as cuda
            cuda.launch("finished")
            with nvtx.annotate("epoch"), nvtx.annotate("step"):
                cuda.launch("hangs", ns=10**12)
                cuda.synchronize()
        """)
    )
    wait_for(
        lambda: (
            path.exists()
            and record.open(path).count("calls WHERE end_ns IS NULL")
            and record.open(path).count("ranges")
        )
    )

    wait_for(lambda: record.open(path).count("kernels"))
    text = flat(gputime("report", path).stdout)
    assert "Still running" in text
    assert "the last work known to have finished was finished" in text
    assert "in cudaDeviceSynchronize at program.py:6 for" in text
    assert "inside epoch > step" in text
    open_calls = gputime(
        "query", path, "SELECT name FROM calls WHERE end_ns IS NULL", "--format", "json"
    )
    assert json.loads(open_calls.stdout) == [{"name": "cudaDeviceSynchronize"}]


def test_start_and_stop_reach_every_process_any_number_of_times(record):
    job, path = {"SLURM_JOB_ID": "7"}, record.folder / "server.gputime"
    ranks = [
        record.start(record.script(UNTIL_TOLD), "--paused", path=path, env=job | {"RANK": rank})[0]
        for rank in "01"
    ]

    for name, command in (
        ("loading", "start"),
        ("first", "stop"),
        ("idle", "start"),
        ("second", "stop"),
    ):
        for rank in ranks:
            tell(rank, name)
        assert "in 2 processes" in gputime(command, path).stderr
    live = record.open(path)
    assert live.rows("SELECT name, count(*) FROM kernels GROUP BY ALL ORDER BY ALL") == [
        ("first", 20),
        ("second", 20),
    ]

    for rank in ranks:
        tell(rank, "lives_on")
        rank.communicate(timeout=60)
    assert (record.open(path).count("kernels"), record.open(path).problems) == (40, {})
    assert "any more" in gputime("start", path).stderr


def test_a_daemon_does_not_hold_the_launcher(record):
    daemon = record.script(
        f"{THOUSAND}    open('ready', 'w').write(str(os.getpid())); time.sleep(100)"
    )
    script = '"$0" "$1" >/dev/null 2>&1 & while [ ! -s ready ]; do sleep 0.05; done'
    run = record.run(["sh", "-c", script, *daemon], timeout=60)
    os.kill(int((record.folder / "ready").read_text()), signal.SIGKILL)

    assert "Still running" in run.text


def test_a_nested_gputime_and_a_users_own_injection_get_a_clear_message(record):
    assert "already being recorded" in record.run([*GPUTIME, "true"], status=125).text
    own = record.run(["true"], env={"CUDA_INJECTION64_PATH": "/my/tool.so"}, status=125)
    assert "CUDA_INJECTION64_PATH already names another tool, /my/tool.so" in own.text


@pytest.mark.parametrize("umask", [0o077, 0o002])
def test_every_file_follows_the_users_umask(record, umask):
    run = record.python(THOUSAND, umask=umask)

    for path in (run.path, *run.path.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o777 if path.is_dir() else 0o666) & ~umask


@pytest.mark.parametrize("spare_mb", [4, 30, 54, 62])
def test_a_collector_with_no_room_to_start_leaves_the_program_running(record, spare_mb):
    run = record.python(f"""
        import ctypes, os, resource, time, nvtx
        ctypes.CDLL(os.environ["NVTX_INJECTION64_PATH"])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + ({spare_mb} << 20), resource.RLIM_INFINITY))
        for _ in range(100):
            nvtx.mark("mark")
            time.sleep(0.001)
        print("finished")
    """)

    assert run.result.stdout == "finished\n"
    assert run.count("processes") == 1
    assert list(run.problems) == ["collector_failed"]
