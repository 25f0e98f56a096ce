"""Processes whose logs have no end marker."""

import os
from collections.abc import Iterator
from itertools import islice

from gputime.profile.metadata import Problem
from gputime.profile.process import Process
from gputime.profile.profile import Profile
from gputime.profile.statuses import describe_status, is_abrupt
from gputime.recording.liveness import launcher_is_running
from gputime.units import format_bytes, format_time, listed


def running_processes(profile: Profile) -> list[Process]:
    return [each for each in profile.processes.values() if each.was_running]


def ending_problems(profile: Profile, running: list[Process]) -> Iterator[Problem]:
    if running:
        yield Problem(
            "still_running",
            f"Still running: {listed([each.label for each in running])}.",
            "Run `gputime report` again for newer data.",
        )
    elif any(launch.end_ns is None for launch in profile.launches):
        yield from _launcher_missing(profile)

    started = {launch.rank for launch in profile.launches}
    expected = max((launch.ranks or 0 for launch in profile.launches), default=0)
    if len(started) < expected:
        absent = islice((str(rank) for rank in range(expected) if rank not in started), 3)
        yield Problem(
            "missing_ranks",
            f"{expected - len(started):,} of {expected:,} ranks never began recording, such as {listed(list(absent))}.",
            "Start every rank under gputime, with a path that all hosts share.",
        )

    full = (each.state.notes.get("full_at_ns", "") for each in profile.processes.values())
    if times := [int(each) for each in full if each.isdecimal()]:
        yield Problem(
            "max_size",
            f"Recording stopped at {format_time(min(times))}, when the profile reached its "
            f"--max-size of {format_bytes(profile.options.max_bytes)}. The program ran on.",
            "Raise --max-size, or record a window.",
        )
    for process in profile.processes.values():
        for error in process.write_errors[:1]:
            yield _write_failure(process, error)
    cut_short = [
        each
        for each in profile.processes.values()
        if not each.state.ended
        and not each.write_errors
        and not any(each is one for one in running)
    ]
    if cut_short:
        yield _ended_early(profile, cut_short)


def _launcher_missing(profile: Profile) -> Iterator[Problem]:
    """Its program may have gone on to start processes that we know nothing about."""
    if any(map(launcher_is_running, profile.launches)):
        yield Problem(
            "still_running", "The program is still running.", "Run `gputime report` again later."
        )
    elif all(each.state.ended for each in profile.processes.values()):
        yield Problem(
            "launcher_ended_early",
            "gputime itself did not see the program end, so its exit status is unknown.",
            "What is here is sound. Record again if the program should have gone on.",
        )


def _ended_early(profile: Profile, processes: list[Process]) -> Problem:
    statuses = [each.status for each in profile.launches if each.started(processes[0].state)]
    status = statuses[-1] if statuses else None
    if len(processes) == 1 and status is not None and is_abrupt(status):
        how = f"The program {describe_status(status)}"
    else:
        who = listed([each.label for each in processes])
        how = f"{who[0].upper()}{who[1:]} ended early (a signal, _exit or exec)"
    last_ns = max(map(_last_heard_ns, processes))
    return Problem(
        "ended_early",
        f"{how}. Its log reaches {format_time(last_ns)}, and may lack the last moments.",
        "To get those too, let each process exit normally.",
    )


def _write_failure(process: Process, error: int) -> Problem:
    gap = (
        "some records in between are missing"
        if process.state.ended
        else f"data after {format_time(_last_heard_ns(process))} is missing"
    )
    return Problem(
        "write_failed",
        f"The log of {process.label} could not be written ({os.strerror(error)}): {gap}.",
        "Free some space, or record to another disk with -o PATH.",
    )


def _last_heard_ns(process: Process) -> int:
    return process.state.end_ns or process.state.start_ns or 0
