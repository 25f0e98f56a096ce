"""Finds the processes and launchers whose recording did not reach a normal end."""

from collections.abc import Iterator
from itertools import islice

from gputime.analyses.capture.observation import Observation
from gputime.analyses.capture.unrecorded import without_collector_failures
from gputime.profile.metadata import Invocation
from gputime.profile.process import Process
from gputime.profile.profile import Profile
from gputime.profile.statuses import is_abrupt
from gputime.recording.job import rank_count
from gputime.recording.liveness import launcher_is_running


class StillRunning(Observation, frozen=True):
    processes: list[str]  # empty if only the launcher is known to run


class LauncherEndedEarly(Observation, frozen=True):
    pass


class MissingRanks(Observation, frozen=True):
    missing: int
    expected: int
    first_missing: list[int]


class UnrecordedRanks(Observation, frozen=True):
    """Ranks that the recorded command started, as in `gputime mpirun`, and that left no record."""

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
    yield from list(_missing_ranks(profile)) or _unrecorded_ranks(profile)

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


def _unrecorded_ranks(profile: Profile) -> Iterator[UnrecordedRanks]:
    states = [process.state for process in profile.processes.values()]
    present = {state.rank for state in states if state.rank is not None}
    if not profile.invocations or any(
        each.end_ns is None or not _holds_whole_job(each, len(present))
        for each in profile.invocations
    ):
        return
    # A process that only inherited its launcher's rank says nothing about what the command started.
    inherited = {(each.rank, each.inherited_ranks) for each in profile.invocations}
    places = {(state.rank, rank_count(state.variables)) for state in states}
    expected = max((count or 0 for _, count in places - inherited), default=0)
    if missing := expected - sum(rank < expected for rank in present):
        absent = (rank for rank in range(expected) if rank not in present)
        yield UnrecordedRanks(missing, expected, list(islice(absent, 3)))


def _holds_whole_job(invocation: Invocation, ranks_present: int) -> bool:
    if invocation.holds_whole_job is None:
        return invocation.rank is None and ranks_present > 1
    return invocation.holds_whole_job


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
