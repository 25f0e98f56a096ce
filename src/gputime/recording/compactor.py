"""Replaces a launcher's logs with Parquet, while its program runs and once it has ended."""

from contextlib import ExitStack, suppress
from pathlib import Path

from gputime.profile import folder as layout
from gputime.profile.database import connect
from gputime.profile.parts import make_durable
from gputime.profile.scratch import scratch_folder
from gputime.recording.conversion import convert_segment, process_state, read_segment
from gputime.recording.own_processes import OwnProcesses
from gputime.recording.request import PartListener
from gputime.system.pids import is_running


class Compactor:
    """A log that cannot be converted stays as it is: readers open logs too."""

    def __init__(
        self, profile: Path, invocation_id: str, listener: PartListener | None = None
    ) -> None:
        self._processes = OwnProcesses(profile, invocation_id)
        self._invocation_id = invocation_id
        self._listener = listener
        self._passed_over: set[Path] = set()  # finished or foreign folders, and bad logs
        self._resources = ExitStack()
        scratch = self._resources.enter_context(scratch_folder())
        # One thread, so that the program keeps the other cores.
        self._database = connect(scratch, folders=[profile], threads=1)

    def convert_next(self, program_ended: bool) -> bool:
        """Converts one segment that nobody is writing to. Returns False if there was none."""
        with suppress(OSError):
            for folder in self._processes.folders(program_ended):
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
        for number in numbers if program_ended else numbers[:-1]:
            log = layout.log_file(folder, number)
            if log not in logs:
                continue
            try:
                return self._convert(folder, number, is_last=number == numbers[-1])
            except (OSError, ValueError):
                self._passed_over.add(log)
        return False

    def _convert(self, folder: Path, number: int, is_last: bool) -> bool:
        log = layout.log_file(folder, number)
        size = log.stat().st_size
        segment = read_segment(log)
        header = segment.header
        if header.launcher != self._invocation_id:
            self._passed_over.add(folder)
            return False
        if is_last and not process_state(segment).ended:
            may_grow = is_running(header.host, header.pid) is not False
            if may_grow or log.stat().st_size != size:
                self._passed_over.add(log)
                return False
        part = convert_segment(
            self._database, segment, layout.part_folder(folder, number), is_ours=True
        )
        if self._listener:
            self._listener.part_added(part, is_last)
        make_durable(part)
        log.unlink()
        return True
