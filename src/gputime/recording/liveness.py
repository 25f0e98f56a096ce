"""Tells whether a profile's launchers and processes still run, or None if this host cannot know."""

import os
import socket
from collections.abc import Iterable, Sequence

from gputime.profile.metadata import Invocation, RecordingOptions
from gputime.recording.invocation_ids import new_invocation_id
from gputime.system import pids

# A live collector writes at least once a second. The rest is for slow disks and unequal clocks.
SILENCE_S = 30


def own_invocation(
    command: Sequence[str], options: RecordingOptions, rank: int | None
) -> Invocation:
    """Describes this launcher, with what others need to check whether it still runs."""
    return Invocation(
        id=new_invocation_id(rank),
        host=socket.gethostname(),
        pid=os.getpid(),
        pid_space=pids.pid_space(),
        pid_birth=pids.birth(os.getpid()),
        rank=rank,
        command=[os.fsencode(word).decode(errors="replace") for word in command],
        options=options,
        start_ns=0,
    )


def launcher_is_running(invocation: Invocation) -> bool | None:
    if invocation.end_ns is not None:
        return False
    if not _have_our_pids([invocation]):
        return None
    return pids.is_running(invocation.host, invocation.pid, invocation.pid_birth)


def process_is_running(
    host: str | None, pid: int | None, invocations: Sequence[Invocation]
) -> bool | None:
    if not _have_our_pids(invocation for invocation in invocations if invocation.host == host):
        return None
    return pids.is_running(host, pid)


def _have_our_pids(invocations: Iterable[Invocation]) -> bool:
    return {invocation.pid_space for invocation in invocations} <= {None, pids.pid_space()}
