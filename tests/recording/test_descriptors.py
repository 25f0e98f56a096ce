"""The collector's files and the program's descriptors never meet, and the log survives setuid."""

import os

import pytest

from tests.building import TESTS, build, cxx_flags
from tests.running import gputime

as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can change its user")

FILL_THE_TABLE = """
    import os, resource, time, double_cuda as cuda
    def fill():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        files = []
        try:
            while True:
                files.append(os.open(os.devnull, os.O_RDONLY))
        except OSError:
            return files
"""


@pytest.fixture(scope="module")
def sandbox():
    return [build("refusing", [TESTS / "programs/refusing.cpp"], *cxx_flags())]


@pytest.fixture(params=["close_range", "unshare", "neither"])
def system(request, sandbox):
    """The words before a command that leave it only this way to get a descriptor table."""
    if request.param == "unshare":
        flags = (*cxx_flags(), "-shared", "-fPIC", "-ldl")
        library = build("old_kernel.so", [TESTS / "programs/old_kernel.cpp"], *flags)
        return ["env", f"LD_PRELOAD={library}"]
    return sandbox if request.param == "neither" else []


def test_files_opened_during_a_write_of_the_log_stay_the_programs(record, system):
    program = record.script("""
        import fcntl, glob, os, select, time, double_cuda as cuda
        cuda.init()
        (log,) = glob.glob(os.environ["GPUTIME_PROFILE"] + "/*-*-*/*.log")
        os.mkfifo("pipe")
        pipe = os.open("pipe", os.O_RDWR)
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        os.link(log, "real")
        os.rename("pipe", log)
        cuda.launch_many(3000)
        while select.select([], [pipe], [], 0)[1]:  # until the collector is stuck in its write
            time.sleep(0.01)
        time.sleep(0.3)

        os.closerange(pipe + 1, 1024)
        own = [os.open(f"own{number}", os.O_WRONLY | os.O_CREAT) for number in range(10)]
        os.rename("real", log)
        while select.select([pipe], [], [], 0.5)[0]:
            os.read(pipe, 1 << 20)
        for each in own:
            os.write(each, b"mine")
        cuda.launch("after")
    """)
    run = record.run([*system, *program])

    assert [each.read_text() for each in record.folder.glob("own*")] == ["mine"] * 10
    assert run.count("kernels WHERE name = 'after'") == 1


def test_closing_all_descriptors_again_and_again_loses_nothing(record, system):
    program = record.script("""
        import os, time, double_cuda as cuda
        for _ in range(100):
            cuda.launch_many(100)
            os.closerange(3, 1024)
            with open("own", "ab", buffering=0) as own:
                time.sleep(0.005)
                own.write(b"x")
    """)
    run = record.run([*system, *program])

    assert (record.folder / "own").read_text() == "x" * 100
    assert (run.count("kernels"), run.problems) == (10_000, {})


def test_a_pipe_that_the_program_closes_is_closed(record, system):
    program = record.script("""
        import os, select, double_cuda as cuda
        reader, writer = os.pipe()
        high = os.dup2(writer, 700)
        cuda.launch()
        os.close(writer), os.close(high)
        print(select.select([reader], [], [], 30)[0] and os.read(reader, 1))
    """)

    assert record.run([*system, *program]).result.stdout == "b''\n"


@pytest.mark.parametrize("first", ["cuda.init()", "pass"], ids=["midway", "from_the_start"])
def test_a_table_that_is_full_for_a_while_loses_nothing(record, system, first):
    program = record.script(f"""{FILL_THE_TABLE}
    import ctypes
    libraries = [ctypes.CDLL(os.environ[name]) for name in ("CUDA_INJECTION64_PATH", "GPUTIME_CUPTI")]
    {first}
    files = fill()
    cuda.launch_many(1000)
    time.sleep(0.5)
    for each in files:
        os.close(each)
    cuda.launch_many(1000)
    """)
    run = record.run([*system, *program])

    assert (run.count("kernels"), run.problems) == (2000, {})


def test_a_shared_table_that_stays_full_is_given_as_the_cause(record, sandbox):
    program = record.script(f"""{FILL_THE_TABLE}
    cuda.init()
    os.closerange(3, 1024)
    fill()
    cuda.launch_many(1000)
    """)
    run = record.run([*sandbox, *program])

    assert "Too many open files" in run.problems["write_failed"]["message"]
    assert all("ulimit -n" in each["fix"] for each in run.problems.values())


@as_root
def test_setuid_midway_loses_nothing(record, system):
    program = record.script("""
        import os, double_cuda as cuda
        cuda.launch_many(1000)
        os.setuid(65534)
        cuda.launch_many(1000)
    """)
    run = record.run([*system, *program])

    assert (run.count("kernels"), run.problems) == (2000, {})


@as_root
@pytest.mark.parametrize("service", ["with", "without"])
def test_after_setuid_the_log_grows_past_a_segment(record, service):
    program = record.script("""
        import os, time, double_cuda as cuda
        cuda.init()
        time.sleep(0.5)
        os.setuid(65534)
        for _ in range(15):
            cuda.launch_many(10_000)
            time.sleep(0.05)
    """)
    unset = ["env", "-uGPUTIME_FILE_SERVICE", "-uCUDA_GPUTIME_FILE_SERVICE"]
    run = record.run([*(unset if service == "without" else []), *program])

    assert (run.count("kernels"), run.problems) == (150_000, {})
    assert len(list(run.path.glob("*-*-*/00000?"))) == (2 if service == "with" else 1)


@as_root
def test_start_reaches_a_process_that_has_changed_its_user(record):
    launcher, path = record.start(
        record.script("""
            import os, sys, double_cuda as cuda
            cuda.launch("before")
            os.setuid(65534)
            print(flush=True)
            sys.stdin.read()
            cuda.launch("after")
        """),
        "--paused",
    )
    launcher.stdout.readline()

    assert gputime("start", path).returncode == 0
    launcher.communicate(timeout=60)
    assert record.open(path).rows("SELECT name FROM kernels") == [("after",)]
