"""Sweeps each process while it is being recorded, so that little is left to do when it exits."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from gputime.analyses.sweep import store
from gputime.analyses.sweep.process_sweep import ProcessSweep
from gputime.analyses.sweep.progress import Progress
from gputime.errors import GputimeError
from gputime.model.event_reader import EventReader
from gputime.model.run import RunModel
from gputime.profile.database import Connection, connect
from gputime.profile.parts import Part
from gputime.profile.profile import Profile
from gputime.profile.scratch import scratch_folder
from gputime.sources.folders import profile_of_parts

# Records arrive up to a few flushes late. Sweeping closer than this to the present would be done twice.
_SETTLING_NS = 500_000_000
_SAVING_SHARE = 0.02  # of the time, at most, goes to saving while the process runs
_FINDING_SHARE = 0.1  # and this much to finding its steps
# A report sweeps this many rows in a fraction of a second, and their summary would add half to the
# profile's size. A rank gets one anyway, since the job may have a thousand others.
_WORTH_A_SUMMARY_ROWS = 500_000


class ProcessCache:
    """Keeps one process's stored summary up to date as its parts appear."""

    def __init__(self, process_folder: Path) -> None:
        self._folder = process_folder
        self._progress = Progress()
        self._reader: EventReader | None = None
        self._next_save_s = self._next_steps_s = 0.0

    def update(self, profile: Profile, is_whole: bool) -> None:
        """Sweeps the process's new events, and stores its summary from time to time.

        `profile` has only this process, with all its parts so far. With `is_whole`, the sweep is
        finished and stored at once. Small processes are skipped. Raises OSError or GputimeError.
        """
        reader = self._reader = self._reader or EventReader(profile)
        reader.profile = profile
        (process,) = RunModel(profile, reader).processes()
        if reader.is_small(process.number):  # reading it is quicker than opening one more file
            return
        self._progress.catch_up(process)
        sweep = ProcessSweep(process, self._progress)
        if is_whole:
            sweep.finish_for_storing()
        else:
            sweep.advance((process.state.end_ns or 0) - _SETTLING_NS)
            if self._progress.stretches and time.monotonic() >= self._next_steps_s:
                self._next_steps_s = (
                    time.monotonic() + sweep.prepare_steps_so_far() / _FINDING_SHARE
                )
        began_s = time.monotonic()
        if self._progress.stretches and (is_whole or began_s >= self._next_save_s):
            store.save(self._progress, self._folder)
            self._next_save_s = began_s + (time.monotonic() - began_s) / _SAVING_SHARE


class LiveSummaries:
    """Listens to a launcher's new parts, and sweeps them on a thread of its own."""

    def __init__(self, profile_folder: Path, invocation_id: str) -> None:
        self._folder = profile_folder
        self._invocation_id = invocation_id
        self._parts: dict[Path, list[Part]] = {}  # by process folder
        self._caches: dict[Path, ProcessCache] = {}
        self._rows = 0  # of all the parts
        self._resources = ExitStack()
        self._thread = ThreadPoolExecutor(1)

    def part_added(self, part: Part, is_last: bool) -> None:
        parts = self._parts.setdefault(part.folder.parent, [])
        parts.append(part)
        self._rows += sum(each.rows for each in part.index.files)
        if self._rows < _WORTH_A_SUMMARY_ROWS and part.index.process.rank is None:
            return
        self._thread.submit(self._update, part.folder.parent, len(parts), is_last)

    def close(self) -> None:
        self._thread.shutdown()
        self._resources.close()

    def _update(self, folder: Path, part_count: int, is_last: bool) -> None:
        if part_count < len(self._parts[folder]):  # the newer part's turn will cover this one too
            return
        # A summary is only a cache. If this fails, the next part or the report sweeps afresh.
        cache = self._caches.pop(folder, None) or ProcessCache(folder)
        with suppress(OSError, ValueError, GputimeError):
            parts = self._parts[folder][:part_count]
            cache.update(
                profile_of_parts(folder, self._invocation_id, parts, self._database), is_last
            )
            if not is_last:
                self._caches[folder] = cache

    @cached_property
    def _database(self) -> Connection:
        scratch = self._resources.enter_context(scratch_folder())
        # One thread, so that the program keeps the other cores.
        return self._resources.enter_context(connect(scratch, folders=[self._folder], threads=1))


def store_summaries(profile: Profile) -> None:
    """Stores the summary of each process of a finished profile, in the process's own folder."""
    for _, process in profile.each_process():
        if folder := process.only_process.folder:
            ProcessCache(folder).update(process, is_whole=True)
