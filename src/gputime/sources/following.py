"""Follows the logs of a running recording. Each look reads and checks only the new chunks."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gputime.profile import folder as layout
from gputime.profile.database import Connection
from gputime.profile.kept import LASTING, without_events
from gputime.profile.parts import Part, read_part
from gputime.profile.process import assemble_process
from gputime.profile.profile import Profile
from gputime.profile.sampling import Sampling
from gputime.recording.conversion import convert_segment
from gputime.recording.raw_log import Segment
from gputime.sources.folders import profile_of_parts

_HEADER_BYTES = 128 << 10
_RECENT_BYTES, _RECENT_ROWS = 4 << 20, 50_000  # which are about the same


class LogFollower:
    """Follows one process, or one sampler."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._log: Path | None = None
        self._segment: Segment | None = None
        self._offset = 0  # where the next chunk starts
        self._is_whole = False
        self._parts: dict[Path, Part] = {}

    def newest(self, is_whole: bool) -> Segment | None:
        """Returns the segment that is being written. Unless it must be whole, only its last chunks are kept."""
        log = max(self.folder.glob("*.log"), default=None)
        if log != self._log or is_whole > self._is_whole:
            self._log, self._segment, self._offset = log, None, 0
        self._is_whole = is_whole
        if not log:
            return None
        with suppress(OSError, ValueError), log.open("rb") as file:
            segment = self._segment = self._segment or Segment(file.read(_HEADER_BYTES))
            if not is_whole:
                self._offset = max(self._offset, log.stat().st_size - _RECENT_BYTES)
            file.seek(self._offset)
            self._offset += segment.extend(file.read())
            if not is_whole:
                del segment.chunks[: _older_chunks(segment)]
            return segment
        return None

    def recent_parts(self, database: Connection, scratch: Path) -> list[Part]:
        """Returns parts with the latest events, and with what they need from before. Raises OSError or ValueError."""
        parts, rows = [], 0
        if (segment := self.newest(is_whole=True)) and self._log:
            skipped = _older_chunks(segment)
            (scratch / self.folder.name).mkdir()
            folder = scratch / self.folder.name / self._log.stem
            parts.append(
                convert_segment(database, segment, folder, is_ours=False, skipped_chunks=skipped)
            )
            rows = _RECENT_ROWS if skipped else _event_rows(parts[0])
        for part in reversed(self.converted()):
            if not parts or part.segment < parts[-1].segment:
                is_recent = rows < _RECENT_ROWS and (
                    not parts or part.segment == parts[-1].segment - 1
                )
                rows += _event_rows(part) if is_recent else _RECENT_ROWS
                parts.append(part if is_recent else without_events(part))
        return parts[::-1]

    def converted(self) -> list[Part]:
        dropped = layout.last_dropped(self.folder)
        numbers = (each for each in layout.segment_numbers(self.folder) if each > dropped)
        folders = [
            layout.kept_folder(self.folder, dropped),
            *(layout.part_folder(self.folder, each) for each in numbers),
        ]
        self._parts = {
            each: self._parts.get(each) or read_part(each) for each in folders if each.exists()
        }
        return list(self._parts.values())


def recent_profile(
    process: LogFollower, samplers: dict[Path, LogFollower], database: Connection, scratch: Path
) -> Profile | None:
    """Returns the process's latest events, with its launcher's stack samples. Raises OSError or ValueError."""
    parts = process.recent_parts(database, scratch)
    if not parts or not (invocation_id := parts[-1].index.process.invocation):
        return None
    profile = profile_of_parts(process.folder, invocation_id, parts, database)
    folder = layout.samples_folder(process.folder.parent, invocation_id)
    if not folder.is_dir():
        return profile
    samples = samplers.setdefault(folder, LogFollower(folder)).recent_parts(database, scratch)
    log = assemble_process(samples, [], verify=False)
    return replace(
        profile, sampling=Sampling([log], profile.processes, database), has_all_processes=False
    )


def _older_chunks(segment: Segment) -> int:
    """Counts the chunks that come before the recent ones."""
    older, size = len(segment.chunks), 0
    while older and size < _RECENT_BYTES:
        older -= 1
        size += sum(map(len, segment.chunks[older].sections.values()))
    return older


def _event_rows(part: Part) -> int:
    return sum(each.rows for each in part.index.files if each.table not in LASTING)
