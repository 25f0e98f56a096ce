"""Replaces a launcher's logs with Parquet, while its program runs and once it has ended."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from operator import call
from pathlib import Path
from typing import TypeVar

from gputime.profile import folder as layout
from gputime.profile.database import connect, usable_cores
from gputime.profile.parts import Part, make_durable
from gputime.profile.scratch import scratch_folder
from gputime.recording.conversion import convert_segment, process_state, read_segment
from gputime.recording.own_processes import OwnProcesses
from gputime.recording.raw_log import Segment
from gputime.recording.request import PartListener
from gputime.system.pids import is_running

_MOST_AT_ONCE = 4
_HARMLESS_BACKLOG_BYTES = 16 << 20

_T = TypeVar("_T")


class Compactor:
    """A log that cannot be converted stays as it is: readers open logs too."""

    def __init__(
        self,
        profile: Path,
        invocation_id: str,
        listener: PartListener | None = None,
        keep_last_ns: int = 0,
        code_folder: Path | None = None,
    ) -> None:
        self._processes = OwnProcesses(profile, invocation_id)
        self._samples = layout.samples_folder(profile, invocation_id)
        self._invocation_id = invocation_id
        self._listener = listener
        self._keep_last_ns = keep_last_ns
        self._code_folder = code_folder
        self._passed_over: set[Path] = set()  # finished or foreign folders, and bad logs
        self._resources = ExitStack()
        scratch = self._resources.enter_context(scratch_folder())
        # One thread for each segment, and few segments at once, so that the program keeps most cores.
        self._width = max(1, min(_MOST_AT_ONCE, usable_cores() // _MOST_AT_ONCE))
        self._database = connect(scratch, folders=[profile], threads=1)

    def convert_next(self, program_ended: bool) -> bool:
        """Converts a segment that nobody is writing to, or a few if they have piled up.

        Returns False if there was none.
        """
        with suppress(OSError):
            samples = [self._samples] if self._samples.is_dir() else []
            for folder in [*self._processes.folders(program_ended), *samples]:
                if folder in self._passed_over:
                    continue
                if self._convert_in(folder, program_ended):
                    return True
                if program_ended:
                    self._passed_over.add(folder)
        return False

    def close(self) -> None:
        self._database.close()
        self._resources.close()
        if self._listener:
            self._listener.close()

    def _convert_in(self, folder: Path, program_ended: bool) -> bool:
        numbers = layout.segment_numbers(folder)
        logs = set(folder.glob("*.log")) - self._passed_over
        ready = numbers if program_ended else numbers[:-1]
        waiting = [each for each in ready if layout.log_file(folder, each) in logs]
        while waiting and folder not in self._passed_over:
            batch, waiting = waiting[: self._width], waiting[self._width :]
            parts = _in_parallel(
                [partial(self._converted, folder, each, each == numbers[-1]) for each in batch]
            )
            if done := list(filter(None, parts)):
                if self._listener and folder != self._samples:
                    for part in done:
                        self._listener.part_added(part, part.segment == numbers[-1])
                _in_parallel([partial(self._remove_log_of, each) for each in done])
                return True
        return False

    def _converted(self, folder: Path, number: int, is_last: bool) -> Part | None:
        log = layout.log_file(folder, number)
        with suppress(OSError, ValueError):
            size = log.stat().st_size
            segment = read_segment(log)
            if segment.header.launcher != self._invocation_id:
                self._passed_over.add(folder)
            elif not (is_last and _may_grow(segment, log, size)):
                skipped = len(segment.chunks) * self._is_overdue(log)
                with self._database.cursor() as cursor:
                    target = layout.part_folder(folder, number)
                    return convert_segment(
                        cursor,
                        segment,
                        target,
                        is_ours=True,
                        skipped_chunks=skipped,
                        code_folder=self._code_folder,
                    )
        self._passed_over.add(log)
        return None

    def _is_overdue(self, log: Path) -> bool:
        """If conversion falls far behind, events that would be dropped at once are not converted at all.

        Their steps are then missing from the summary of the past, so a small backlog is always converted.
        """
        if not self._keep_last_ns or log.parent == self._samples:
            return False
        # The newest may hold only heartbeats.
        full = [each.stat() for each in sorted(log.parent.glob("*.log"))[:-1]]
        return (
            sum(each.st_size for each in full) > _HARMLESS_BACKLOG_BYTES
            and full[-1].st_mtime_ns - log.stat().st_mtime_ns > self._keep_last_ns
        )

    def _remove_log_of(self, part: Part) -> None:
        log = layout.log_file(part.folder.parent, part.segment)
        try:
            make_durable(part)
            log.unlink()
        except OSError:
            self._passed_over.add(log)


def _in_parallel(tasks: list[Callable[[], _T]]) -> list[_T]:
    if len(tasks) == 1:
        return [tasks[0]()]
    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(call, tasks))


def _may_grow(segment: Segment, log: Path, size_when_read: int) -> bool:
    header = segment.header
    return not process_state(segment).ended and (
        is_running(header.host, header.pid) is not False or log.stat().st_size != size_when_read
    )
