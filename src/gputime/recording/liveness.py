"""Tells whether a profile's launchers and processes still run, or None if this host cannot know."""

import os
import socket
from collections.abc import Iterable, Sequence

from gputime.profile.metadata import Launch, RecordingOptions
from gputime.recording.launch_ids import new_launch_id
from gputime.system import pids

# A live collector writes at least once a second. The rest is for slow disks and unequal clocks.
SILENCE_S = 30


def own_launch(command: Sequence[str], options: RecordingOptions, rank: int | None) -> Launch:
    """Describes this launcher, with what others need to check whether it still runs."""
    return Launch(
        id=new_launch_id(rank),
        host=socket.gethostname(),
        pid=os.getpid(),
        pid_space=pids.pid_space(),
        pid_birth=pids.birth(os.getpid()),
        rank=rank,
        command=[os.fsencode(word).decode(errors="replace") for word in command],
        options=options,
        start_ns=0,
    )


def launcher_is_running(launch: Launch) -> bool | None:
    if launch.end_ns is not None:
        return False
    if not _have_our_pids([launch]):
        return None
    return pids.is_running(launch.host, launch.pid, launch.pid_birth)


def process_is_running(
    host: str | None, pid: int | None, launches: Sequence[Launch]
) -> bool | None:
    if not _have_our_pids(launch for launch in launches if launch.host == host):
        return None
    return pids.is_running(host, pid)


def _have_our_pids(launches: Iterable[Launch]) -> bool:
    return {launch.pid_space for launch in launches} <= {None, pids.pid_space()}
