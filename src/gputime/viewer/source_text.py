"""Reads the text around the user's lines, where this machine still has the files as they were recorded."""

import socket
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gputime.model.source_lines import Place
from gputime.profile.profile import Profile

_CODE = {".py", ".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".f", ".f90", ".cuf"}
_LARGEST_BYTES, _MOST_FILES, _LINES_AROUND, _LONGEST_LINE = 2 << 20, 200, 2, 300


def source_text(
    profile: Profile, places: Iterable[Place | None]
) -> list[tuple[str, list[tuple[int, str]]]]:
    """Returns each file with some of its lines. A profile from elsewhere gets none, whatever files it names."""
    recorded_ns = profile.manifest.origin_unix_ns
    if recorded_ns is None or socket.gethostname() not in {
        each.host for each in profile.invocations
    }:
        return []
    wanted: defaultdict[str, set[int]] = defaultdict(set)
    for place in places:
        if place and place.line and Path(place.file).suffix.lower() in _CODE:
            wanted[place.file].update(
                range(place.line - _LINES_AROUND, place.line + _LINES_AROUND + 1)
            )
    files = []
    for name, numbers in list(wanted.items())[:_MOST_FILES]:
        with suppress(OSError, ValueError):
            status = Path(name).stat()
            is_as_recorded = stat.S_ISREG(status.st_mode) and status.st_mtime_ns <= recorded_ns
            if is_as_recorded and status.st_size <= _LARGEST_BYTES:
                lines = enumerate(Path(name).read_text("utf-8-sig", "replace").split("\n"), 1)
                files.append(
                    (name, [(n, text[:_LONGEST_LINE]) for n, text in lines if n in numbers])
                )
    return files
