"""Finds the processes and launchers whose recording did not reach a normal end."""

from collections.abc import Iterator
from itertools import islice

from gputime.analyses.capture.observation import Observation
from gputime.analyses.capture.unrecorded import without_collector_failures
from gputime.profile.process import Process
from gputime.profile.profile import Profile
from gputime.profile.statuses import is_abrupt
from gputime.recording.liveness import launcher_is_running


class StillRunning(Observation, frozen=True):
    processes: list[str]  # empty if only the launcher is known to run


class LauncherEndedEarly(Observation, frozen=True):
    pass


class MissingRanks(Observation, frozen=True):
    missing: int
    expected: int
    first_missing: list[int]


class ReachedMaxSize(Observation, frozen=True):
    time_ns: int
    max_bytes: int


class WriteFailed(Observation, frozen=True):
    process: str
    errno: int
    missing_from_ns: int | None  # None if writing worked again later


class EndedEarly(Observation, frozen=True):
    processes: list[str]
    status: int | None  # only if it was the program itself, and it ended abruptly
    last_heard_ns: int


def running_processes(profile: Profile) -> list[Process]:
    return [each for each in profile.processes.values() if each.was_running]


def ending_problems(profile: Profile) -> Iterator[Observation]:
    if running := running_processes(profile):
        yield StillRunning([each.label for each in running])
    elif any(invocation.end_ns is None for invocation in profile.invocations):
        yield from _unfinished_launcher(profile)
    yield from _missing_ranks(profile)

    full = (each.state.notes.get("full_at_ns", "") for each in profile.processes.values())
    if times := [int(each) for each in full if each.isdecimal()]:
        yield ReachedMaxSize(min(times), profile.options.max_bytes)
    yield from write_failures(profile)
    cut_short = [
        each
        for each in profile.processes.values()
        if not (each.state.ended or each.write_errors or each.was_running)
    ]
    if cut_short := without_collector_failures(profile, cut_short):
        yield _ended_early(profile, cut_short)


def write_failures(profile: Profile) -> Iterator[WriteFailed]:
    for process in profile.processes.values():
        for errno in process.write_errors[:1]:
            yield WriteFailed(
                process.label, errno, None if process.state.ended else _last_heard_ns(process)
            )


def _unfinished_launcher(profile: Profile) -> Iterator[Observation]:
    """Yields whether a launcher that has not finished is still running, or has ended early.

    Even if every log has its end, the program may have gone on to start other processes.
    """
    if any(map(launcher_is_running, profile.invocations)):
        yield StillRunning([])
    elif all(each.state.ended for each in profile.processes.values()):
        yield LauncherEndedEarly()


def _missing_ranks(profile: Profile) -> Iterator[MissingRanks]:
    started = {invocation.rank for invocation in profile.invocations}
    expected = max((invocation.ranks or 0 for invocation in profile.invocations), default=0)
    if len(started) < expected:
        absent = (rank for rank in range(expected) if rank not in started)
        yield MissingRanks(expected - len(started), expected, list(islice(absent, 3)))


def _ended_early(profile: Profile, processes: list[Process]) -> EndedEarly:
    statuses = [each.status for each in profile.invocations if each.started(processes[0].state)]
    status = statuses[-1] if statuses and len(processes) == 1 else None
    return EndedEarly(
        [each.label for each in processes],
        status if status is not None and is_abrupt(status) else None,
        max(map(_last_heard_ns, processes)),
    )


def _last_heard_ns(process: Process) -> int:
    return process.state.end_ns or process.state.start_ns or 0
