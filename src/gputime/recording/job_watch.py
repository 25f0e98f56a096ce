"""Follows the program's processes: samples them, helps them to write logs, and notes those with none."""

import select
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from gputime.profile import folder as layout
from gputime.profile.metadata import Invocation, Unrecorded
from gputime.recording.descendants import Descendants
from gputime.recording.environment import setting_variables
from gputime.recording.gpu_users import GpuUsers
from gputime.recording.own_processes import folder_pattern
from gputime.recording.sampler import Sampler

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 10
_LEAST_PAUSE_PER_WORK = 50


def pause_after(work_s: float, ranks: int | None) -> float:
    """Returns a pause that keeps one launcher to 2% of a core, and all of a job's to half a core."""
    pause_s = work_s * max(_LEAST_PAUSE_PER_WORK, 2 * (ranks or 1))
    return min(max(pause_s, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)


class JobWatch:
    """Make it before the program starts. It does nothing on Windows."""

    def __init__(self, profile: Path, invocation: Invocation) -> None:
        self.variables: dict[str, str] = {}
        self._profile = profile
        self._invocation = invocation
        self._descendants = Descendants()
        self._gpu_users = GpuUsers()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._stopped, self._stop = socket.socketpair()
        if sys.platform == "linux":
            from gputime.recording.file_service import FileService

            self._service: FileService | None = None
            with suppress(OSError):
                self._service = FileService(profile, invocation.id)
                self.variables = setting_variables({"FILE_SERVICE": self._service.ticket})

    def start(self, program_pid: int, origin_unix_ns: int) -> None:
        self._descendants.add(program_pid)
        self._sampler = Sampler(self._profile, self._invocation, origin_unix_ns)
        self._sampler.follow([program_pid])
        if sys.platform == "linux":
            try:
                self._thread.start()
            except RuntimeError:
                self.close()  # so that nobody waits for an answer

    def close(self) -> None:
        if self._thread.is_alive():
            self._stop.send(b"\0")
            self._thread.join()
        self._sampler.close()
        self._stop.close()
        self._stopped.close()
        if sys.platform == "linux" and self._service:
            self._service.socket.close()

    def unrecorded(self) -> list[Unrecorded]:
        """Returns the processes that used the GPU, and whose GPU work may be in no log."""
        if not self._gpu_users.found:
            return []
        try:
            folders = layout.process_folders(self._profile, folder_pattern(self._invocation.id))
        except OSError:
            return []
        logged = set(map(layout.pid_of, folders))
        # With NVTX's variable and not CUDA's, a process has a log with no GPU work in it.
        return [
            each.process
            for each in self._gpu_users.found.values()
            if not each.pids & logged
            or (each.process.pid in logged and each.process.cause == "no_variables")
        ]

    if sys.platform == "linux":

        def _run(self) -> None:
            sockets = select.poll()
            sockets.register(self._stopped, select.POLLIN)
            if self._service:
                sockets.register(self._service.socket, select.POLLIN)
            next_look_s = time.monotonic()
            while True:
                ready = dict(sockets.poll(max(0, next_look_s - time.monotonic()) * 1000))
                if ready and self._service:
                    self._service.answer_next()
                is_stopped = self._stopped.fileno() in ready
                if is_stopped or time.monotonic() >= next_look_s:
                    next_look_s = time.monotonic() + self._look()
                if is_stopped:
                    return

    else:

        def _run(self) -> None:
            pass

    def _look(self) -> float:
        """Returns how long to pause before the next look."""
        started_s = time.thread_time()
        pids = self._descendants.current()
        self._sampler.follow(pids)
        self._gpu_users.look_at(pids)
        return pause_after(time.thread_time() - started_s, self._invocation.ranks)
