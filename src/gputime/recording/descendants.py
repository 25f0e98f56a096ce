"""Follows the processes that descend from the program, through Linux's /proc."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ProcessStatus:
    pid: int
    name: str
    parent: int
    flags: int  # 0 under gVisor, which does not keep them
    threads: int
    mapped_bytes: int


def read_proc(pid: int, name: str) -> bytes | None:
    """Returns None if the process has ended, or belongs to a user who keeps this file from us."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123, it is faster
            return file.readall()
    except OSError:
        return None


def read_status(pid: int) -> ProcessStatus | None:
    head, _, tail = (read_proc(pid, "stat") or b"").rpartition(b")")
    if len(fields := tail.split()) <= 20:
        return None
    name = head.partition(b"(")[2].decode(errors="replace")
    return ProcessStatus(pid, name, *(int(fields[index]) for index in (1, 6, 17, 20)))


def descendants_of(ancestor: int) -> list[int]:
    parents = {each.pid: each.parent for each in filter(None, map(read_status, _all_pids()))}
    family = [ancestor]
    for member in family:
        family += sorted(pid for pid, parent in parents.items() if parent == member)
    return family[1:]


class Descendants:
    """Make it before the program starts. Of any other process on the host it reads one file, once.

    A process stays a descendant when its parent ends. One whose parent ended before either of them
    was seen cannot be told from a stranger.
    """

    def __init__(self) -> None:
        self._listed = _all_pids()
        self._last_pid = 0
        self._pids: set[int] = set()

    def add(self, pid: int) -> None:
        self._pids.add(pid)

    def current(self) -> set[int]:
        last_pid = _last_pid()
        if last_pid and last_pid == self._last_pid:
            return self._pids
        listed = _all_pids()
        self._pids &= listed
        new = filter(None, map(read_status, listed - self._listed - self._pids))
        parents = {each.pid: each.parent for each in new}
        while children := {pid for pid, parent in parents.items() if parent in self._pids}:
            self._pids |= children
            parents = {pid: parent for pid, parent in parents.items() if pid not in children}
        # A process gets its pid just before it is listed, so a change calls for one more listing.
        self._last_pid = last_pid if listed == self._listed else 0
        self._listed = listed
        return self._pids


def _all_pids() -> set[int]:
    with suppress(OSError):
        return set(map(int, filter(str.isdecimal, os.listdir("/proc"))))  # noqa: PTH208
    return set()


def _last_pid() -> int:
    """Returns the pid that was last given out, or 0 if the system does not say."""
    with suppress(OSError, ValueError, IndexError):
        return int(Path("/proc/loadavg").read_bytes().split()[4])
    return 0
