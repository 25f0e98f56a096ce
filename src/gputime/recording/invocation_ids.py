"""A launcher's id, which is part of its file's name.

The id ends with the rank, so that a launcher learns which ranks share its profile from one listing
of the folder, without reading each one's file.
"""

import re
from pathlib import Path

from gputime.profile import folder as layout
from gputime.profile.metadata import Invocation, read_json
from gputime.profile.renaming import nonce

_RANK_IN_NAME = re.compile(r".*-rank(\d{1,9})\.json")


def new_invocation_id(rank: int | None) -> str:
    return nonce() if rank is None else f"{nonce()}-rank{rank}"


def ranks_by_file(profile: Path) -> dict[Path, int | None]:
    """Returns each launcher's file and rank. A file is read only if its name has no rank."""
    ranks: dict[Path, int | None] = {}
    for file in layout.invocation_files(profile):
        if found := _RANK_IN_NAME.fullmatch(file.name):
            ranks[file] = int(found[1])
        elif invocation := read_invocation(file):
            ranks[file] = invocation.rank
    return ranks


def read_invocation(file: Path) -> Invocation | None:
    """Returns None if the file is gone or damaged."""
    try:
        return read_json(file, Invocation)
    except (OSError, ValueError):
        return None
