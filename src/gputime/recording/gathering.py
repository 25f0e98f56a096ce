"""Of the launchers that share a profile, the lowest rank reports, once the others have ended."""

import time
from itertools import takewhile
from pathlib import Path

from gputime.profile.metadata import Invocation
from gputime.recording.invocation_ids import ranks_by_file, read_invocation
from gputime.recording.liveness import launcher_is_running

_PATIENCE_S, _POLL_S = 30, 0.2


def wait_for_turn_to_report(profile: Path, own: Invocation) -> bool:
    """Returns whether this launcher is the one to report. The others return at once."""
    if own.rank is None:
        return True
    # After a failure the others may hang, and only our exit makes mpirun end them.
    deadline = time.monotonic() + (_PATIENCE_S if own.status == 0 else 1)
    ended: set[Path] = set()
    while True:
        others = {
            file: rank
            for file, rank in ranks_by_file(profile).items()
            if rank is not None and rank != own.rank
        }
        if any(rank < own.rank for rank in others.values()):
            return False
        ended.update(takewhile(_has_ended, [file for file in others if file not in ended]))
        have_ended = ended >= others.keys()
        if (have_ended and len(others) + 1 >= (own.ranks or 0)) or time.monotonic() > deadline:
            return True
        time.sleep(_POLL_S)


def _has_ended(file: Path) -> bool:
    invocation = read_invocation(file)
    return invocation is None or launcher_is_running(invocation) is False
