"""Loads the collector into this process, for the length of a `with` block."""

import ctypes
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.metadata import Problem, RecordingOptions, write_json
from gputime.profile.renaming import nonce
from gputime.recording import output
from gputime.recording.compactor import Compactor
from gputime.recording.environment import find_collector, inherited_setting
from gputime.recording.job import Job
from gputime.recording.liveness import own_invocation
from gputime.system import conflicts
from gputime.system.choice import choose_cupti
from gputime.system.gpu_contexts import synchronise
from gputime.system.places import Machine

_NVTX_VARIABLE = "NVTX_INJECTION64_PATH"
_LATE = Problem(
    "late_start",
    "Begun inside the program, this lacks the NVTX ranges of libraries that had used NVTX before the "
    "first recording, and any page faults.",
    "To get them, start the program with `gputime`.",
)
_recording_pids: set[int] = set()  # a forked child starts with its parent's
_lock = threading.Lock()


@dataclass
class Span:
    from_ns: int = 0
    to_ns: int | None = None  # None if nothing was recorded


def outer_profile() -> Path | None:
    """Where `gputime run` is recording this process."""
    return Path(path) if (path := inherited_setting("PROFILE")) else None


def now_ns() -> int:
    return int(_collector().gputime_now())


@contextmanager
def recording_into(folder: Path, span: Span) -> Iterator[None]:
    """Under `gputime run`, that recording gets it all and the folder is left alone."""
    pid = os.getpid()
    with _lock:
        if pid in _recording_pids:
            raise GputimeError(
                "This process is being recorded already.", "End that `with` block first."
            )
        if _recording_pids:
            raise GputimeError(
                "This process was forked during a recording, and CUDA does not survive a fork.",
                "Start it with multiprocessing's spawn method.",
            )
        _recording_pids.add(pid)
    try:
        with _attached(span, "", "", "", 0) if outer_profile() else _own_recording(folder, span):
            yield
    finally:
        _recording_pids.remove(pid)


@contextmanager
def _own_recording(folder: Path, span: Span) -> Iterator[None]:
    collector = find_collector()
    for problem in conflicts.other_injections(os.environ):
        raise GputimeError(problem.message, problem.fix)
    cupti = str(_cupti())
    invocation = own_invocation(sys.orig_argv, RecordingOptions(), rank=None)
    invocation = replace(invocation, cupti=cupti, notes=[_LATE], program_pid=invocation.pid)
    claim = output.claim(folder, Job(nonce()), invocation)
    origin_unix_ns, invocation = claim.origin_unix_ns, claim.invocation
    os.environ[_NVTX_VARIABLE] = str(collector)
    try:
        with _attached(span, str(folder), invocation.id, cupti, origin_unix_ns):
            yield
    finally:
        os.environ.pop(_NVTX_VARIABLE, None)
        if span.to_ns is None and os.getpid() == invocation.pid:
            shutil.rmtree(folder, ignore_errors=True)
        elif span.to_ns is not None:
            invocation = replace(invocation, start_ns=span.from_ns, end_ns=span.to_ns)
            write_json(layout.invocation_file(folder, invocation.id), invocation)
            with closing(Compactor(folder, invocation.id)) as compactor:
                while compactor.convert_next(program_ended=True):
                    pass


@contextmanager
def _attached(
    span: Span, folder: str, invocation: str, cupti: str, origin_unix_ns: int
) -> Iterator[None]:
    collector, pid = _collector(), os.getpid()
    synchronise()  # so that earlier work does not hold this work up
    try:
        if failure := collector.gputime_begin(
            *map(os.fsencode, (folder, invocation, cupti)), origin_unix_ns
        ):
            raise _refusal(failure.decode(errors="replace"))
        span.from_ns = now_ns()
        try:
            yield
        finally:
            if os.getpid() == pid:  # a forked child may leave the block too
                synchronise()
                span.to_ns = now_ns()
    finally:
        if os.getpid() == pid:
            collector.gputime_end()


def _refusal(failure: str) -> GputimeError:
    if "MULTIPLE_SUBSCRIBERS" not in failure:
        return GputimeError(
            f"CUPTI cannot trace this process: {failure}.", "`gputime doctor` says why."
        )
    return GputimeError(
        f"Another tool holds CUPTI, which serves one at a time: {failure}.",
        "End the other profiler first. torch.profiler lets go only with TEARDOWN_CUPTI=1 in the environment.",
    )


@cache
def _collector() -> ctypes.CDLL:
    path = os.environ.get("CUDA_INJECTION64_PATH") if outer_profile() else None
    library = ctypes.CDLL(path or str(find_collector()))
    library.gputime_begin.argtypes = [*[ctypes.c_char_p] * 3, ctypes.c_int64]
    library.gputime_begin.restype = ctypes.c_char_p
    library.gputime_end.restype = None
    library.gputime_now.restype = ctypes.c_int64
    return library


@cache
def _cupti() -> Path | None:
    choice = choose_cupti(Machine(dict(os.environ)), Path(sys.executable), None)
    if choice.problem:
        raise GputimeError(choice.problem.message, choice.problem.fix)
    return choice.path
