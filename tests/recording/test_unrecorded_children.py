"""A child that uses the GPU is recorded where that is possible, and named where it is not."""

import errno
import os
import socket
import stat
from dataclasses import replace

import pytest

from gputime.recording import descendants, gpu_users
from gputime.recording.file_service import FileService
from gputime.recording.job_watch import pause_after
from gputime.system.conflicts import other_injections

# The parent launches 5 kernels, and its child 3. The child then lives long enough to be seen.
PARENT = """
    import os, subprocess, sys, double_cuda as cuda
    cuda.launch_many(5)
    kept = ("LD_", "PYTHONPATH", *sys.argv[2:])
    variables = {name: value for name, value in os.environ.items() if name.startswith(kept)}
    child = subprocess.Popen([sys.executable, "-c", sys.argv[1]], env=variables)
    print(child.pid)
    sys.exit(child.wait())
"""
CHILD = (
    "import time, nvtx, double_cuda as cuda; nvtx.mark('m'); cuda.launch_many(3); time.sleep(1.5)"
)


@pytest.mark.parametrize("prefixes", [["CUDA_", "NV"], ["CUDA_"]])
def test_cudas_variables_are_enough_and_carry_the_options(record, prefixes):
    run = record.run([*record.script(PARENT), CHILD, *prefixes], "--calls", "none")

    assert (run.count("kernels"), run.count("calls"), run.problems) == (8, 0, {})


@pytest.mark.parametrize("prefixes", [[], ["GPUTIME_", "NV"], ["CUDA_INJECTION"]])
def test_a_child_that_lacks_the_variables_is_named(record, prefixes):
    run = record.run([*record.script(PARENT), CHILD, *prefixes])

    assert (run.count("kernels"), list(run.problems)) == (5, ["unrecorded_process"])
    assert f"used by pid {run.result.stdout.strip()}" in run.text
    assert "variables were not passed on" in run.text


def test_a_program_behind_env_i_is_not_said_to_have_left_cuda_unused(record):
    kept = [f"{name}={record.environment[name]}" for name in ("LD_LIBRARY_PATH", "PYTHONPATH")]
    run = record.run(["sh", "-c", '"$@"; true', "sh", "env", "-i", *kept, *record.script(CHILD)])

    assert list(run.problems) == ["unrecorded_process"]


def test_a_child_that_cannot_load_the_collector_is_named(record):
    child = f"import os; os.environ['CUDA_INJECTION64_PATH'] += '.gone'; {CHILD}"
    run = record.run([*record.script(PARENT), child, "CUDA_"])

    assert "did not load gputime's collector" in run.problems["unrecorded_process"]["message"]


def test_children_that_only_load_or_inherit_cuda_are_not_named(record):
    run = record.python("""
        import os, subprocess, sys, threading, time, double_cuda as cuda
        cuda.launch()
        variables = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONPATH")}
        source = "import ctypes, time, double_cuda; ctypes.CDLL('libnvidia-ml.so.1'); time.sleep(1)"
        importer = subprocess.Popen([sys.executable, "-c", source], env=variables)
        if (worker := os.fork()) == 0:
            threading.Thread(target=time.sleep, args=[1]).start()
            time.sleep(1)
            os._exit(0)
        importer.wait(), os.waitpid(worker, 0)
    """)

    assert (run.count("kernels"), run.problems) == (1, {})


def test_a_forked_child_with_a_context_of_its_own_is_named(record):
    run = record.python("""
        import ctypes, os, threading, time, double_cuda as cuda
        def as_the_drivers_thread():
            ctypes.CDLL(None).prctl(15, b"cuda-EvtHandlr")
            time.sleep(1.5)
        if os.fork() == 0:
            os.environ.clear()
            cuda.launch()
            threading.Thread(target=as_the_drivers_thread).start()
        else:
            print(os.wait()[0])
    """)

    assert f"pid {run.result.stdout.strip()} " in run.problems["unrecorded_process"]["message"]


def test_a_gpu_process_outside_the_job_is_not_named(record):
    launcher, path = record.start(record.script("import double_cuda as c; c.launch(); input()"))
    record.run(record.script(CHILD, "stranger.py"))
    launcher.communicate("\n", timeout=60)

    assert record.open(path).problems == {}


@pytest.mark.skipif(os.getuid() != 0, reason="only root can change its user")
def test_a_worker_that_drops_its_privileges_first_is_recorded_in_a_private_profile(record):
    child = (
        "import ctypes, os, double_cuda as cuda; ctypes.CDLL(os.environ['CUDA_INJECTION64_PATH']);"
        "ctypes.CDLL(os.environ['CUDA_GPUTIME_CUPTI']); os.setuid(65534); cuda.launch_many(3)"
    )
    run = record.run([*record.script(PARENT), child, "CUDA_", "NV"], umask=0o077)

    assert (run.count("kernels"), run.problems) == (8, {})
    for each in (run.path, *run.path.rglob("*")):
        assert (each.stat().st_uid, stat.S_IMODE(each.stat().st_mode) & 0o077) == (0, 0)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can change its user")
def test_such_a_worker_is_named_if_it_cannot_reach_the_launcher(record):
    child = (
        "import ctypes, os, time, double_cuda as cuda; del os.environ['CUDA_GPUTIME_FILE_SERVICE'];"
        "ctypes.CDLL(os.environ['CUDA_INJECTION64_PATH']); os.setuid(65534); cuda.launch_many(3);"
        "time.sleep(1.5)"
    )
    run = record.run([*record.script(PARENT), child, "CUDA_", "NV"], umask=0o077)

    assert (run.count("kernels"), list(run.problems)) == (5, ["unrecorded_process"])
    assert f"used by pid {run.result.stdout.strip()}" in run.text


def test_a_child_that_only_renames_itself_is_not_named(record):
    """setproctitle, which Ray and vLLM use, overwrites what /proc shows of the environment."""
    run = record.python("""
        import ctypes, time, double_cuda as cuda
        libc = ctypes.CDLL(None)
        start, end = map(int, open("/proc/self/stat").read().rpartition(")")[2].split()[47:49])
        for variable in ctypes.string_at(start, end - start).split(b"\\0")[:-1]:
            libc.setenv(*variable.split(b"=", 1), 1)
        ctypes.memset(start, 0, end - start)
        cuda.launch()
        time.sleep(1)
    """)

    assert (run.count("kernels"), run.problems) == (1, {})


def test_gputime_in_a_child_with_only_cudas_variables_says_that_it_is_nested():
    (problem,) = other_injections(
        {"CUDA_GPUTIME_PROFILE": "outer", "CUDA_INJECTION64_PATH": "ours"}
    )

    assert problem.id == "nested"


def test_the_file_service_needs_its_ticket_and_makes_only_its_own_logs(tmp_path, resources):
    service = FileService(tmp_path, "abcde012")
    resources.enter_context(service.socket)
    client = resources.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    client.bind("")
    client.connect(service.socket.getsockname())
    client.setblocking(False)

    def ask(request, secret=service.ticket[32:64]):
        client.send(f"{secret}{request}".encode())
        service.answer_next()
        return client.recv(100)[-1]

    with pytest.raises(BlockingIOError):
        ask("dhost-1-abcde000", secret="0" * 32)
    assert [ask("dhost-2-abcde000"), ask("chost-2-abcde000/000000.log")] == [0, 0]
    refused = ["dhost-3-00000000", "d../host-3-abcde000", "amanifest.json", "cother", "x", ""]
    assert set(map(ask, refused)) == {errno.EACCES}
    (tmp_path / "host-2-abcde000/000001.log").symlink_to("000000.log")
    assert ask("ahost-2-abcde000/000001.log") == errno.ELOOP
    assert [each.name for each in tmp_path.iterdir()] == ["host-2-abcde000"]


def test_a_stranger_is_read_once_and_an_unchanged_process_is_not_examined(monkeypatch):
    pids, reads = {1}, []

    def read_status(pid):
        reads.append(pid)
        return descendants.ProcessStatus(pid, "app", {11: 10, 12: 11}.get(pid, 1), 1, 1, 4096)

    monkeypatch.setattr(descendants, "_all_pids", lambda: set(pids))
    monkeypatch.setattr(descendants, "_last_pid", lambda: 0)
    monkeypatch.setattr(descendants, "read_status", read_status)
    family = descendants.Descendants()
    family.add(10)
    pids |= {10, 11, 12, *range(1000, 2000)}
    assert [family.current() for _ in range(50)] == [{10, 11, 12}] * 50
    assert len(reads) == 1002

    examined, users = [], gpu_users.GpuUsers()
    monkeypatch.setattr(gpu_users, "read_status", read_status)
    monkeypatch.setattr(gpu_users, "read_proc", lambda pid, _: examined.append(pid) or b"")
    for _ in range(50):
        users.look_at([10])
    assert examined == [10]


def test_a_thousand_ranks_together_watch_with_half_a_core():
    assert 1000 * 0.001 / pause_after(0.001, ranks=1000) == pytest.approx(0.5)


def test_with_no_process_flags_a_fork_is_told_by_its_stack(monkeypatch):
    def maps(stack_end):
        return b"1-2 rw-s 0 00:05 9 /dev/nvidia-uvm\n3-%s rw-p 0 00:00 0 [stack]\n" % stack_end

    monkeypatch.setattr(gpu_users, "read_proc", lambda *_: maps(b"7f"))
    child = descendants.ProcessStatus(
        os.getpid(), "app", parent=5, flags=0, threads=1, mapped_bytes=1
    )

    assert gpu_users.has_context(child, maps(b"8f"))
    assert not gpu_users.has_context(child, maps(b"7f"))
    assert not gpu_users.has_context(replace(child, parent=1), maps(b"8f"))
    assert not gpu_users.has_context(child, maps(b"8f"), users_stacks={b"8f"})
