import os
import socket
import sys
from pathlib import Path


def is_running(host: str | None, pid: int | None) -> bool | None:
    """None where this machine cannot tell."""
    if sys.platform != "linux" or host != socket.gethostname() or pid is None:
        return None
    try:
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
    except (OSError, IndexError):
        return False
    return state not in (b"Z", b"X")


def use_one_blas_thread() -> None:
    """For ourselves, before NumPy loads: it would start a thread for each core, and we need none."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
