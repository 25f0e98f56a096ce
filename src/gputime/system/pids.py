"""A pid names one process only within its namespace, and only until it is reused."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def pid_space() -> str:
    """One host name can cover several: containers, or Windows and WSL."""
    if sys.platform == "linux":
        with suppress(OSError):
            return str(Path("/proc/self/ns/pid").readlink())
    return sys.platform


def ancestors_commands() -> Iterator[list[str]]:
    """Yields the command line of our parent, of its parent and so on, as far as /proc shows them."""
    pid = os.getppid()
    with suppress(OSError, IndexError, ValueError):
        while pid:
            yield os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])


def is_running(host: str | None, pid: int | None, born: int | None = None) -> bool | None:
    """None where this machine cannot tell. `born` is what birth() gave for that process."""
    if sys.platform not in ("linux", "win32") or host != socket.gethostname() or pid is None:
        return None
    found = birth(pid)
    return found is not None and (not born or not found or found == born)


if sys.platform == "win32":

    def birth(pid: int) -> int | None:
        import ctypes

        rights_to_wait_and_query, access_denied, timed_out = 0x101000, 5, 0x102
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        if not (process := kernel.OpenProcess(rights_to_wait_and_query, False, pid & 0xFFFFFFFF)):
            return 0 if ctypes.get_last_error() == access_denied else None
        created, *other_times = (ctypes.c_int64() for _ in range(4))
        kernel.GetProcessTimes(process, *map(ctypes.byref, (created, *other_times)))
        has_ended = kernel.WaitForSingleObject(process, 0) != timed_out
        kernel.CloseHandle(process)
        return None if has_ended else created.value

else:

    def birth(pid: int) -> int | None:
        """When it started, in the system's own units: 0 if that is hidden, None if it has ended."""
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            state, start_ticks = fields[0], int(fields[19])
        except (OSError, IndexError, ValueError):
            return None
        return None if state in (b"Z", b"X") else start_ticks
