"""Records a process that is already running. collector/entry/attach.cpp is the other side."""

import os
import re
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.metadata import Invocation, Problem, RecordingOptions, write_json
from gputime.profile.renaming import nonce, replace_file
from gputime.recording import output
from gputime.recording.compactor import Compactor
from gputime.recording.descendants import descendants_of, read_proc
from gputime.recording.environment import find_collector
from gputime.recording.injection import START_UNDER_GPUTIME, inject, permission_refusal
from gputime.recording.job import Job
from gputime.recording.liveness import own_invocation
from gputime.recording.sampler import Sampler
from gputime.system.choice import choose_cupti
from gputime.system.pids import birth
from gputime.system.places import Machine
from gputime.units import format_time

_ANSWER_PATIENCE_S, _QUIET_S, _LOOK_PERIOD_S = 30, 2, 0.02
_LATE = Problem(
    "late_start",
    "gputime attached to a running process, so this lacks NVTX ranges, earlier allocations, page faults, "
    "other processes, and the lines and layers of graphs that were captured before.",
    "To get them, start the program with `gputime`.",
)


def record_attached(
    pid: int,
    named: Path | None,
    force: bool,
    cupti: Path | None,
    duration_s: float,
    ending_s: float = 1,
    tell: Callable[[str], object] = lambda _: None,
    stacks: str = "python",
) -> Path:
    """Records for that long, or until Ctrl-C. Work that was launched by then has `ending_s` to end."""
    collector = find_collector()
    variables = _check_target(pid)
    choice = choose_cupti(Machine(variables), Path(f"/proc/{pid}/exe").resolve(), cupti)
    if choice.problem:
        raise GputimeError(choice.problem.message, choice.problem.fix)
    invocation = own_invocation(_words(pid, "cmdline"), RecordingOptions(stacks=stacks), rank=None)
    invocation = replace(invocation, cupti=str(choice.path), notes=[_LATE], program_pid=pid)
    claim = output.claim(named, Job(nonce()), invocation, force)
    folder, invocation = claim.path.resolve(), claim.invocation
    try:
        fields = invocation.id, claim.origin_unix_ns, os.getpid(), choice.path, stacks
        replace_file(
            folder / "attach-request", b"\0".join(os.fsencode(str(each)) for each in fields)
        )
        inject(pid, collector, folder)
        _await_the_start(pid, folder, tell)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    invocation = replace(invocation, start_ns=time.time_ns() - claim.origin_unix_ns)
    with (
        closing(Sampler(folder, invocation, claim.origin_unix_ns)) as sampler,
        _until_ctrl_c() as is_stopped,
    ):
        tell(
            f"Recording process {pid} into {claim.path} for {format_time(duration_s * 1e9)}. "
            "Ctrl-C ends it early."
        )
        sampler.follow([pid])
        _wait(pid, duration_s, is_stopped)
        replace_file(folder / "attach-closing", b"now")
    invocation = replace(invocation, end_ns=time.time_ns() - claim.origin_unix_ns)
    _finish(pid, folder, invocation, ending_s)
    return claim.path


def _check_target(pid: int) -> dict[str, str]:
    """Returns the environment with which the process started."""
    if not _is_alive(pid):
        raise GputimeError(
            f"There is no process {pid}.", "`nvidia-smi` lists those that use a GPU."
        )
    fields = _status(pid)
    if fields.get("Tgid", str(pid)) != str(pid):
        raise GputimeError(f"{pid} is a thread.", f"Attach to its process, {fields['Tgid']}.")
    if fields.get("Uid") != _status(os.getpid()).get("Uid"):
        raise GputimeError(
            f"Process {pid} belongs to another user.", "Run `gputime attach` as that user."
        )
    if tracer := int(fields.get("TracerPid", 0)):
        raise GputimeError(
            f"Process {tracer} is debugging process {pid}.", "Detach that debugger first."
        )
    try:
        is_foreign = any(
            Path(f"/proc/{pid}/ns/{each}").readlink() != Path(f"/proc/self/ns/{each}").readlink()
            for each in ("mnt", "pid")
        )
    except OSError:
        raise permission_refusal(pid) from None
    if is_foreign:
        raise GputimeError(
            f"Process {pid} is in a container.", "Run `gputime attach` inside that container."
        )
    variables = dict(each.partition("=")[::2] for each in _words(pid, "environ"))
    if profile := variables.get("GPUTIME_PROFILE") or variables.get("CUDA_GPUTIME_PROFILE"):
        raise GputimeError(
            f"gputime started process {pid}, and records it into {profile}.",
            "Use `gputime start`, `gputime top` or `gputime report` with that path.",
        )
    if not _has_driver(pid):
        workers = ", ".join(map(str, filter(_has_driver, descendants_of(pid))))
        raise GputimeError(
            f"Process {pid} has not loaded the CUDA driver.",
            f"Attach to a process that it started, and that has: {workers}."
            if workers
            else "Name the process that uses the GPU, as `nvidia-smi` lists it.",
        )
    return variables


def _has_driver(pid: int) -> bool:
    return b"/libcuda.so" in (read_proc(pid, "maps") or b"")


def _await_the_start(pid: int, folder: Path, tell: Callable[[str], object]) -> None:
    answer = folder / "attach-begun"
    if not _wait(pid, _QUIET_S, (folder / "attach-claimed").exists):
        tell(f"Waiting for process {pid}. Another recording of it may have to end first.")
    if not _wait(pid, _ANSWER_PATIENCE_S, lambda: answer.exists() and bool(answer.stat().st_size)):
        raise GputimeError(
            f"Process {pid} {'did not load the collector' if _is_alive(pid) else 'has ended'}.",
            f"Another recording of it must end first, and it must be able to write to {folder}. {START_UNDER_GPUTIME}",
        )
    if failure := answer.read_text("utf-8", "replace").strip():
        raise GputimeError(
            f"CUPTI cannot trace process {pid}: {failure}.",
            "If another profiler holds CUPTI, end that first. Otherwise `gputime doctor` says why.",
        )


def _finish(pid: int, folder: Path, invocation: Invocation, ending_s: float) -> None:
    write_json(layout.invocation_file(folder, invocation.id), invocation)
    _wait(pid, ending_s, lambda: False)
    (folder / "attach-request").unlink(missing_ok=True)
    _wait(pid, _ANSWER_PATIENCE_S, (folder / "attach-ended").exists)
    with closing(Compactor(folder, invocation.id)) as compactor:
        while compactor.convert_next(program_ended=True):
            pass
    for each in folder.glob("attach-*"):
        each.unlink(missing_ok=True)


def _wait(pid: int, seconds: float, is_done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() >= deadline or not _is_alive(pid):
            return False
        time.sleep(_LOOK_PERIOD_S)
    return True


@contextmanager
def _until_ctrl_c() -> Iterator[Callable[[], bool]]:
    heard: list[int] = []
    before = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    try:
        yield lambda: bool(heard)
    finally:
        signal.signal(signal.SIGINT, before)


def _is_alive(pid: int) -> bool:
    return birth(pid) is not None


def _status(pid: int) -> dict[str, str]:
    text = os.fsdecode(read_proc(pid, "status") or b"")
    return dict(re.findall(r"^(\w+):\s*(.*)$", text, re.MULTILINE))


def _words(pid: int, name: str) -> list[str]:
    return os.fsdecode(read_proc(pid, name) or b"").split("\0")[:-1]
