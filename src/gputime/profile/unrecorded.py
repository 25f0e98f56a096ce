"""The empty files in which a collector says, by their names, why it could not record."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from gputime.profile.metadata import Unrecorded

MARKER = re.compile(
    r"unrecorded-(?P<launcher>[\w-]+)-(?P<pid>\d{1,10})-(?P<cause>[a-z_]+)-(?P<errno>\d{1,3})"
)


def marker_files(profile: Path) -> list[Path]:
    return sorted(each for each in profile.glob("unrecorded-*") if MARKER.fullmatch(each.name))


def read_markers(profile: Path) -> Mapping[str, list[Unrecorded]]:
    """Returns the processes that left a marker, by the id of their launcher."""
    by_launcher = defaultdict(list)
    for name in filter(None, (MARKER.fullmatch(each.name) for each in marker_files(profile))):
        by_launcher[name["launcher"]].append(
            Unrecorded(int(name["pid"]), name["cause"], int(name["errno"]))
        )
    return by_launcher
