import os
import socket
import sys
from pathlib import Path


def is_running(host: str | None, pid: int | None) -> bool | None:
    """None where this machine cannot tell."""
    if sys.platform not in ("linux", "win32") or host != socket.gethostname() or pid is None:
        return None
    return _has_not_ended(pid)


if sys.platform == "win32":

    def _has_not_ended(pid: int) -> bool:
        import ctypes

        right_to_wait, access_denied, timed_out = 0x100000, 5, 0x102
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        if not (process := kernel.OpenProcess(right_to_wait, False, pid & 0xFFFFFFFF)):
            return ctypes.get_last_error() == access_denied
        outcome: int = kernel.WaitForSingleObject(process, 0)
        kernel.CloseHandle(process)
        return outcome == timed_out

else:

    def _has_not_ended(pid: int) -> bool:
        try:
            state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
        except (OSError, IndexError):
            return False
        return state not in (b"Z", b"X")


def use_one_blas_thread() -> None:
    """For ourselves, before NumPy loads: it would start a thread for each core, and we need none."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def keep_freed_memory() -> None:
    """Or glibc gives each of NumPy's large arrays back, and faults it in again for the next slice."""
    import ctypes

    trim_threshold, mmap_threshold = -1, -3
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
