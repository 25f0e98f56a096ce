"""Finds the processes that the collector did not reach, or in which it could not work."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum, auto

from gputime.analyses.capture.observation import Observation
from gputime.profile import folder as layout
from gputime.profile.metadata import Invocation, Unrecorded
from gputime.profile.process import Process
from gputime.profile.profile import Profile


class Cause(StrEnum):
    """By their names in the profile."""

    # The collector reports these.
    NO_MEMORY = auto()
    NO_THREADS = auto()
    NO_LOG = auto()
    STARVED = auto()
    # The launcher finds these, in processes that it has seen using the GPU.
    NO_VARIABLES = auto()
    NOT_LOADED = auto()
    OTHER_USER = auto()
    UNKNOWN = auto()


_FROM_COLLECTOR = (Cause.NO_MEMORY, Cause.NO_THREADS, Cause.NO_LOG, Cause.STARVED)


class NotRecorded(Observation, frozen=True):
    processes: list[str]
    cause: Cause
    errno: int


def unrecorded_processes(profile: Profile) -> Iterator[NotRecorded]:
    labels = defaultdict(list)
    for invocation, each, log in _unrecorded(profile):
        cause = Cause(each.cause) if each.cause in list(Cause) else Cause.UNKNOWN
        labels[cause, each.errno].append(_label(invocation, each, log))
    for (cause, errno), processes in labels.items():
        yield NotRecorded(processes, cause, errno)


def without_collector_failures(profile: Profile, processes: list[Process]) -> list[Process]:
    """Leaves out the processes whose log stops because their collector failed."""
    failed = {id(log) for _, each, log in _unrecorded(profile) if each.cause in _FROM_COLLECTOR}
    return [each for each in processes if id(each) not in failed]


def _unrecorded(profile: Profile) -> Iterator[tuple[Invocation, Unrecorded, Process | None]]:
    """Yields each process once, with its log if it has begun one."""
    logs = {(each.state.invocation, each.state.pid): each for each in profile.processes.values()}
    # A log that lacks even its header is known only by its folder's name.
    headless = {
        layout.pid_of(each.folder): each
        for each in profile.processes.values()
        if each.folder and each.state.pid is None
    }
    for invocation in profile.invocations:
        best_known_first = sorted(invocation.unrecorded, key=_precedence)
        for each in {each.pid: each for each in reversed(best_known_first)}.values():
            log = logs.get((invocation.id, each.pid)) or headless.get(each.pid)
            if not (log and _is_settled_by(log, each)):
                yield invocation, each, log


def _precedence(process: Unrecorded) -> int:
    return list(Cause).index(Cause(process.cause)) if process.cause in list(Cause) else len(Cause)


def _is_settled_by(log: Process, process: Unrecorded) -> bool:
    if process.cause == Cause.STARVED:  # then the log counts the loss itself
        return log.state.ended and "internal_errors" in log.state.counts
    return process.cause not in _FROM_COLLECTOR and "cuda" in log.state.notes


def _label(invocation: Invocation, process: Unrecorded, log: Process | None) -> str:
    if log and log.state.pid:
        return log.label
    details = [process.name] if process.name else []
    details += [] if invocation.rank is None else [f"under rank {invocation.rank}"]
    return f"pid {process.pid}" + (f" ({', '.join(details)})" if details else "")
