"""Of the launchers that share a profile, the lowest rank reports, once the others have ended."""

import time
from pathlib import Path

from gputime.profile import folder as layout
from gputime.profile.metadata import Invocation
from gputime.recording.invocation_ids import ranks_by_file, read_invocation
from gputime.recording.liveness import launcher_is_running

_PATIENCE_S, _POLL_S = 30, 0.2


def wait_for_turn_to_report(profile: Path, own: Invocation, job_size: int | None = None) -> bool:
    """Returns whether this launcher is the one to report. The others return at once.

    `job_size` counts only once a second rank has shown that the whole job runs this command.
    """
    if own.rank is None:
        return True
    # After a failure the others may hang, and only our exit makes mpirun end them.
    deadline = time.monotonic() + (_PATIENCE_S if own.status == 0 else 1)
    ended: set[Path] = set()
    while True:
        ranks = ranks_by_file(profile)
        others = {file: rank for file, rank in ranks.items() if rank not in (None, own.rank)}
        if any((rank or 0) < own.rank for rank in others.values()):
            return False
        if ranks and layout.invocation_file(profile, own.id) not in ranks:
            return False  # --force has replaced this run already
        for file in (file for file in others if file not in ended):
            other = read_invocation(file)
            if other and other.run > own.run:
                return False  # it is replacing this run, and its program may be waiting for ours
            if other and (other.run < own.run or launcher_is_running(other) is not False):
                break
            ended.add(file)
        expected = own.ranks or (job_size if others else None) or 0
        is_whole = ended >= others.keys() and len(others) + 1 >= expected
        if is_whole or time.monotonic() > deadline:
            return True
        time.sleep(_POLL_S)
