"""Worker processes on this machine, which end with the command and leave nothing behind."""

import multiprocessing.util
import signal
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from gputime.profile.scratch import scratch_folder, undone_if_stopped


@contextmanager
def worker_pool(count: int) -> Iterator[ProcessPoolExecutor]:
    context = multiprocessing.get_context("spawn")
    with (
        scratch_folder() as scratch,
        undone_if_stopped(_end_workers),
        ProcessPoolExecutor(count, context, _prepare_worker, (scratch,)) as pool,
    ):
        yield pool


def _prepare_worker(scratch: Path) -> None:
    tempfile.tempdir = str(scratch)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command answers Ctrl-C for all of them
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _end_workers() -> None:
    for worker in multiprocessing.active_children():
        worker.kill()
    # This releases the queues' semaphores, of which multiprocessing would warn after our exit.
    multiprocessing.util._run_finalizers(0)  # type: ignore[attr-defined]
