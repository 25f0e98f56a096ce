"""Finds out why a recording, or a process in it, has no GPU data."""

from collections import defaultdict
from collections.abc import Iterator

from gputime.analyses.capture.command_line import relay_around_program
from gputime.analyses.capture.observation import Noticed, Observation
from gputime.analyses.capture.unrecorded import unrecorded_processes
from gputime.profile.metadata import Invocation
from gputime.profile.process import Process
from gputime.profile.profile import Profile


class NoGpuWork(Observation, frozen=True):
    """Another tool's file has no GPU work in it."""


class FailedBeforeCuda(Observation, frozen=True):
    status: int
    program: str | None


class OpenaccRanOnCpu(Observation, frozen=True):
    pass


class NeverUsedCuda(Observation, frozen=True):
    pass


class CuptiHeld(Observation, frozen=True):
    processes: list[str]
    holder: str | None  # the tool that subscribed first, if CUPTI names it


class CuptiFailed(Observation, frozen=True):
    processes: list[str]
    library: str | None
    error: str


class RangeNeverRan(Observation, frozen=True):
    name: str


class RangeAlwaysSkipped(Observation, frozen=True):
    name: str
    runs: int
    skip: int


class NeverResumed(Observation, frozen=True):
    pass


class EndedWithinDelay(Observation, frozen=True):
    ran_ns: int


class DurationOverBeforeCuda(Observation, frozen=True):
    pass


def explain_absence(profile: Profile, still_running: bool) -> Iterator[Noticed]:
    if not profile.invocations:
        is_explained = profile.manifest.is_excerpt or profile.manifest.problems
        if not profile.has("gpu_work") and not is_explained:
            yield NoGpuWork()
        return
    invocation = profile.invocations[0]
    used_cuda = [each for each in profile.processes.values() if "cuda" in each.state.notes]
    untraced = [each for each in used_cuda if "cupti_error" in each.state.notes]
    set_up = {each.set_up_problem for each in profile.invocations if each.set_up_problem}

    unrecorded = list(unrecorded_processes(profile))
    yield from unrecorded
    # With a log missing, nothing can be concluded from the lack of a note that CUDA was used.
    if not used_cuda and (
        unrecorded or any(each.write_errors for each in profile.processes.values())
    ):
        return

    if not used_cuda and (relay := relay_around_program(invocation.command)):
        yield relay
    elif set_up and (untraced or not used_cuda):
        yield from sorted(set_up, key=lambda problem: problem.id)
    elif untraced:
        yield from _cupti_failures(untraced)
    elif not used_cuda and invocation.status:
        yield FailedBeforeCuda(invocation.status, next(iter(invocation.command), None))
    elif not used_cuda and profile.has("openacc"):
        yield OpenaccRanOnCpu()
    elif not used_cuda and not still_running and _logs_are_whole(profile):
        yield NeverUsedCuda()
    elif (
        used_cuda
        and invocation.options.has_window
        and not (profile.has("windows") or still_running)
    ):
        yield from _why_no_window_opened(profile, invocation)


def _logs_are_whole(profile: Profile) -> bool:
    """Returns whether every log has its end. One that was cut short may lack the note that CUDA was used."""
    ended = (each.state.ended for each in profile.processes.values())
    return profile.invocations[0].end_ns is not None and all(ended)


def _cupti_failures(untraced: list[Process]) -> Iterator[Observation]:
    by_error = defaultdict(list)
    for process in untraced:
        by_error[process.state.notes["cupti_error"]].append(process)
    for error, processes in by_error.items():
        labels, notes = [each.label for each in processes], processes[0].state.notes
        if "MULTIPLE_SUBSCRIBERS" in error:
            yield CuptiHeld(labels, notes.get("cupti_holder"))
        else:
            yield CuptiFailed(labels, notes.get("cupti_path"), error)


def _why_no_window_opened(profile: Profile, invocation: Invocation) -> Iterator[Observation]:
    options = invocation.options
    ran_ns = (invocation.end_ns or invocation.start_ns) - invocation.start_ns
    states = [each.state for each in profile.processes.values()]
    matches = max((each.counts.get("range_matches", 0) for each in states), default=0)
    if options.range and not matches:
        yield RangeNeverRan(options.range)
    elif options.range and matches <= options.range_skip:
        yield RangeAlwaysSkipped(options.range, matches, options.range_skip)
    elif options.paused:
        yield NeverResumed()
    elif options.delay_ns >= ran_ns:
        yield EndedWithinDelay(ran_ns)
    elif options.duration_ns and not (profile.has("gpu_work") or profile.has("calls")):
        # A log that ends sooner belongs to a process that ended, or died, inside the window.
        over_ns = invocation.start_ns + options.delay_ns + options.duration_ns
        if any((each.end_ns or 0) > over_ns for each in states):
            yield DurationOverBeforeCuda()
