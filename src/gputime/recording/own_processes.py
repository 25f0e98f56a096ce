"""Finds the folders of one launcher's processes, in a profile that 1,000 launchers may share."""

import time
from pathlib import Path

from gputime.profile import folder as layout

# The collector begins the nonce in a folder's name with this many digits of its launcher's id.
_LAUNCHER_DIGITS = 5
_LISTING_PERIOD_S = 1


def folder_pattern(invocation_id: str) -> str:
    return f"*-{invocation_id[:_LAUNCHER_DIGITS].ljust(8, '?')}"


class OwnProcesses:
    """Goes by names alone. Two launchers' ids rarely begin alike; a log's header settles it."""

    def __init__(self, profile: Path, invocation_id: str) -> None:
        self._profile = profile
        self._pattern = folder_pattern(invocation_id)
        self._folders: list[Path] = []
        self._next_check_s = time.monotonic()
        self._listed_versions: list[int] = []  # the profile's mtime at the last two listings
        self._is_final = False

    def folders(self, program_ended: bool) -> list[Path]:
        """Raises OSError. While the program runs, a new folder may appear a second late."""
        if not self._is_final and (program_ended or self._may_have_changed()):
            self._folders = layout.process_folders(self._profile, self._pattern)
            self._is_final = program_ended
        return self._folders

    def _may_have_changed(self) -> bool:
        if time.monotonic() < self._next_check_s:
            return False
        self._next_check_s = time.monotonic() + _LISTING_PERIOD_S
        # Each version is listed twice, because a coarse mtime can hide a change just after a listing.
        version = self._profile.stat().st_mtime_ns
        if self._listed_versions == [version, version]:
            return False
        self._listed_versions = [*self._listed_versions[-1:], version]
        return True
