"""Of the launchers that share a profile, the lowest rank reports, once the others have ended."""

import time
from pathlib import Path

from gputime.profile import folder as layout
from gputime.profile.metadata import Launch
from gputime.recording.liveness import launcher_is_running

_PATIENCE_S, _POLL_S = 30, 0.2


def wait_for_turn_to_report(profile: Path, own: Launch) -> bool:
    if own.rank is None:
        return True
    # After a failure the others may hang, and only our exit makes mpirun end them.
    deadline = time.monotonic() + (_PATIENCE_S if own.status == 0 else 1)
    while True:
        others = [
            each for each in layout.read_launches(profile) if each.rank not in (None, own.rank)
        ]
        if any((each.rank or 0) < own.rank for each in others):
            return False
        have_ended = all(launcher_is_running(each) is False for each in others)
        if (have_ended and len(others) + 1 >= (own.ranks or 0)) or time.monotonic() > deadline:
            return True
        time.sleep(_POLL_S)
