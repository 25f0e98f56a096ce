"""Tells whether a launcher adds to the run in a profile of its own job, or repeats that run."""

import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from gputime.profile import folder as layout
from gputime.profile.metadata import Invocation, Manifest
from gputime.recording.invocation_ids import ranks_by_file, read_invocation
from gputime.recording.job import Job
from gputime.recording.liveness import launcher_is_running

_LATEST_START_NS = 60 * 10**9  # after the first rank, if every rank so far has ended already


@dataclass(frozen=True)
class Seat:
    """A launcher's place among those that share a profile."""

    rank: int | None
    occupants: list[Invocation]  # the earlier launchers in this place


def find_seat(profile: Path, job: Job, host: str) -> Seat:
    """A launcher with a rank reads no other rank's file."""
    ranks = ranks_by_file(profile)
    if job.rank is not None:
        own = (read_invocation(file) for file, rank in ranks.items() if rank == job.rank)
        return Seat(job.rank, list(filter(None, own)))
    here = [each for each in layout.read_invocations(profile) if each.host == host]
    if not job.size:
        return Seat(None, here)
    ended = [each for each in here if not launcher_is_running(each)]
    if ended and len(ranks) >= job.size:
        return Seat(ended[0].rank, ended[:1])
    return Seat(next(rank for rank in count() if rank not in ranks.values()), [])


def is_same_job(profile: Path, manifest: Manifest, job: Job) -> bool:
    if manifest.job != job.id:
        return False
    if not job.is_id_reused or time.time_ns() - (manifest.origin_unix_ns or 0) < _LATEST_START_NS:
        return True
    invocations = list(filter(None, map(read_invocation, layout.invocation_files(profile))))
    return not invocations or any(launcher_is_running(each) is not False for each in invocations)


def has_every_rank_ended(profile: Path, run: int) -> bool:
    """Returns whether all ranks have ended this run, and none has begun a later one."""
    invocations = layout.read_invocations(profile)
    expected = max((each.ranks or 0 for each in invocations), default=0)
    return len(invocations) >= expected and all(
        each.run <= run and launcher_is_running(each) is False for each in invocations
    )
