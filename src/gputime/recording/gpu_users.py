"""Tells from outside which of the program's processes have a CUDA context.

A context maps the driver's unified-memory device and starts the driver's event thread. Loading
CUDA's libraries does neither, and nor does NVML, which nvidia-smi uses.
"""

import re
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gputime.profile.metadata import Unrecorded
from gputime.recording.descendants import ProcessStatus, read_proc, read_status

_DEVICE = b"/dev/nvidia-uvm"
_WSL_DEVICE = b"/dev/dxg"  # NVML and graphics use it too, so it proves nothing alone
_EVENT_THREAD = b"cuda-EvtHandlr"
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC
_STACK = re.compile(rb"^\w+-(\w+) .*\[stack\]$", re.MULTILINE)


@dataclass(frozen=True)
class GpuUser:
    process: Unrecorded  # what to say if it turns out to have no log
    pids: frozenset[int]  # in each pid namespace; a log is named after the innermost


class GpuUsers:
    def __init__(self) -> None:
        self.found: dict[int, GpuUser] = {}
        self._last_seen: dict[int, ProcessStatus] = {}
        self._stacks: set[bytes | None] = set()  # of the processes found

    def look_at(self, pids: Iterable[int]) -> None:
        """Making a context maps memory, so only a process whose size has changed is examined."""
        seen = {}
        for status in filter(None, map(read_status, sorted(set(pids) - self.found.keys()))):
            seen[status.pid] = status
            if status != self._last_seen.get(status.pid):
                self._examine(status)
        self._last_seen = seen

    def _examine(self, status: ProcessStatus) -> None:
        maps = read_proc(status.pid, "maps")
        if has_context(status, maps, self._stacks):
            self._stacks.add(_stack_end(maps))
            process = Unrecorded(status.pid, _cause(status.pid, maps), name=status.name)
            self.found[status.pid] = GpuUser(process, _pids_of(status.pid))


def has_context(
    status: ProcessStatus, maps: bytes | None, users_stacks: Container[bytes | None] = ()
) -> bool:
    """`maps` is None for another user's process, whose threads' names can still be read."""
    if maps is None or _WSL_DEVICE in maps:
        return _has_event_thread(status)
    # A forked child may inherit the mapping, but never the thread.
    return _DEVICE in maps and (
        _has_called_exec(status, maps, users_stacks) or _has_event_thread(status)
    )


def _has_event_thread(status: ProcessStatus) -> bool:
    with suppress(OSError):
        threads = Path(f"/proc/{status.pid}/task").iterdir()
        names = (read_proc(status.pid, f"task/{each.name}/comm") or b"" for each in threads)
        return status.threads > 1 and any(name.startswith(_EVENT_THREAD) for name in names)
    return False


def _has_called_exec(
    status: ProcessStatus, maps: bytes, users_stacks: Container[bytes | None]
) -> bool:
    if status.flags:
        return not status.flags & _FORKED_WITHOUT_EXEC
    # A fork keeps the stack's address, and exec chooses a new one. An orphan's parent is no longer
    # the process that forked it, so the stacks of earlier GPU users count too.
    own, parents = _stack_end(maps), _stack_end(read_proc(status.parent, "maps"))
    return bool(
        status.parent > 1 and own and parents and own != parents and own not in users_stacks
    )


def _stack_end(maps: bytes | None) -> bytes | None:
    return found[1] if (found := _STACK.search(maps or b"")) else None


def _cause(pid: int, maps: bytes | None) -> str:
    environment = b"\0" + (read_proc(pid, "environ") or b"")
    has_variables = b"\0CUDA_INJECTION64_PATH=" in environment and (
        b"\0GPUTIME_PROFILE=" in environment or b"\0CUDA_GPUTIME_PROFILE=" in environment
    )
    if maps is None:
        return "other_user"
    if not has_variables:
        return "no_variables"
    return "unknown" if b"libgputime_collector" in maps else "not_loaded"


def _pids_of(pid: int) -> frozenset[int]:
    found = re.search(rb"^NSpid:(.*)$", read_proc(pid, "status") or b"", re.MULTILINE)
    return frozenset([pid, *map(int, found[1].split() if found else [])])
