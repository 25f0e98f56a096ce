"""Finds what a reader should know about a recording, although nothing was lost."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from gputime.analyses.capture.observation import Noticed, Observation
from gputime.analyses.capture.pc_sampling_notes import pc_sampling_notes
from gputime.analyses.capture.sampling_notes import sampling_notes
from gputime.analyses.sweep.summary import Summary
from gputime.profile.profile import Profile
from gputime.system.compatibility import LOSES_KERNELS, possible_releases
from gputime.system.discovery import Version


class Windowed(Observation, frozen=True):
    windows: int
    kernels_stay_traced: bool


class ProfilerStartIgnored(Observation, frozen=True):
    pass


class ProgramsCupti(Observation, frozen=True):
    path: str
    releases: tuple[Version, ...]  # several if nothing tells which it is
    lacks: str | None  # the names of functions


class CuptiLosesKernels(Observation, frozen=True):
    path: str
    is_certain: bool  # False if only its release is known, and not which update
    is_programs: bool


class CuptiLacksFunctions(Observation, frozen=True):
    path: str
    lacks: str


class NoOpenacc(Observation, frozen=True):
    error: str


class NoAllocations(Observation, frozen=True):
    error: str


class NoUnifiedMemoryCounters(Observation, frozen=True):
    error: str
    has_migrations: bool  # whether only the page faults are missing


class NoPageFaults(Observation, frozen=True):
    pass


class Excerpt(Observation, frozen=True):
    from_ns: int | None
    to_ns: int | None


class OnlyTheLast(Observation, frozen=True):
    from_ns: int


class NoCalls(Observation, frozen=True):
    pass


class UnknownPython(Observation, frozen=True):
    version: str


class UnknownPytorch(Observation, frozen=True):
    version: str


class NoTensors(Observation, frozen=True):
    pass


class NoOperators(Observation, frozen=True):
    error: str | None  # None if the program never repeated itself inside PyTorch


class NoDebugInfo(Observation, frozen=True):
    pass


class SeveralRuns(Observation, frozen=True):
    runs: int


def remarks(summary: Summary) -> Iterator[Noticed]:
    profile = summary.model.profile
    states = [process.state for process in profile.processes.values()]
    yield from dict.fromkeys(_faulty_cuptis(profile))  # first, since a brief report shows few notes
    yield from pc_sampling_notes(summary)
    if profile.has("windows"):
        detaches = any(each.program_pid == each.pid for each in profile.invocations)  # `record()`
        yield Windowed(
            max(len(each.model.windows) for each in summary.processes.values()),
            not detaches and any("kernels_stay_traced" in each.notes for each in states),
        )
    if cuts := [each.kept_from_ns for each in states if each.kept_from_ns is not None]:
        yield OnlyTheLast(max(cuts))
    if not profile.is_windowed and any("profiler_starts" in each.counts for each in states):
        yield ProfilerStartIgnored()
    yield from dict.fromkeys(
        note for invocation in profile.invocations for note in invocation.notes
    )
    yield from dict.fromkeys(_about_cupti(profile))
    yield from _unmeasured(summary)
    if profile.manifest.is_excerpt:
        yield Excerpt(profile.manifest.from_ns, profile.manifest.to_ns)
    if not profile.invocations and profile.has("gpu_work") and not profile.has("calls"):
        yield NoCalls()
    yield from map(
        UnknownPython,
        sorted({each.notes["unknown_python"] for each in states if "unknown_python" in each.notes}),
    )
    yield from map(
        UnknownPytorch,
        sorted(
            {each.notes["unknown_pytorch"] for each in states if "unknown_pytorch" in each.notes}
        ),
    )
    yield from sampling_notes(profile)
    if profile.options.operators and profile.has("gpu_work"):
        yield from _about_operators(summary)
    if profile.options.memory and profile.has("gpu_work") and not profile.has("tensors"):
        yield NoTensors()
    has_addresses = (profile.options.stacks == "native" or profile.has("openacc")) and profile.has(
        "frames"
    )
    if has_addresses and not profile.rows(
        f"FROM {profile.collected('frames')} WHERE file NOT NULL LIMIT 1"
    ):
        yield NoDebugInfo()
    if (
        runs := max(
            Counter(invocation.rank for invocation in profile.invocations).values(), default=0
        )
    ) > 1:
        yield SeveralRuns(runs)


def _about_operators(summary: Summary) -> Iterator[NoOperators]:
    processes = summary.processes.values()
    errors = (each.model.state.notes.get("operators_error") for each in processes)
    error = next(filter(None, errors), None)
    if error or not any(len(each.landmarks.time_in("watching")) for each in processes):
        yield NoOperators(error)


def _about_cupti(profile: Profile) -> Iterator[Observation]:
    chosen = {
        os.path.normpath(invocation.cupti) for invocation in profile.invocations if invocation.cupti
    }
    for notes in (process.state.notes for process in profile.processes.values()):
        path, lacks = notes.get("cupti_path", ""), notes.get("cupti_lacks")
        releases = _cupti_releases(notes)
        if "cupti_loaded_by" in notes and releases and os.path.normpath(path) not in chosen:
            yield ProgramsCupti(path, releases, lacks)
        elif lacks:
            yield CuptiLacksFunctions(path, lacks)


def _faulty_cuptis(profile: Profile) -> Iterator[CuptiLosesKernels]:
    for notes in (process.state.notes for process in profile.processes.values()):
        for release in {LOSES_KERNELS, LOSES_KERNELS[:2]}.intersection(_cupti_releases(notes)):
            yield CuptiLosesKernels(
                notes.get("cupti_path", ""), release == LOSES_KERNELS, "cupti_loaded_by" in notes
            )


def _cupti_releases(notes: Mapping[str, str]) -> tuple[Version, ...]:
    if not re.fullmatch(r"[0-9]{1,9}", api_version := notes.get("cupti_version", "")):
        return ()
    # An unconverted log has only the path, which may be another machine's and is never looked up.
    soname = re.search(r"\.so\.(\d\d)\b", notes.get("cupti_path", ""))
    by_files = notes.get("cupti_release") or (soname[1] if soname else "")
    numbers = tuple(map(int, re.findall(r"[0-9]{1,9}", by_files)))
    return tuple(possible_releases(int(api_version), numbers))


def _unmeasured(summary: Summary) -> Iterator[Observation]:
    profile = summary.model.profile
    errors = {
        name: text for each in profile.processes.values() for name, text in each.state.notes.items()
    }
    if error := errors.get("openacc_error"):
        yield NoOpenacc(error)
    if error := errors.get("allocations_error"):
        yield NoAllocations(error)
    error = errors.get("unified_memory_error") or errors.get("page_faults_error")
    if error and _allocates_managed_memory(summary):
        yield NoUnifiedMemoryCounters(error, has_migrations="unified_memory_error" not in errors)
    if not profile.invocations and not profile.has("page_faults") and summary.uses_unified_memory:
        yield NoPageFaults()


def _allocates_managed_memory(summary: Summary) -> bool:
    calls = (label for each in summary.processes.values() for label in each.calls.labels.values())
    return any(label.name.endswith("llocManaged") for label in calls) or bool(
        summary.model.profile.rows("FROM memory_events WHERE memory LIKE '%managed' LIMIT 1")
    )
