"""What a reader should know about a recording, though it lost nothing."""

import os
from collections import Counter
from collections.abc import Iterator

from gputime.analyses.selection import Selection
from gputime.analyses.unified_memory import uses_unified_memory
from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile
from gputime.system.compatibility import cupti_release, dotted
from gputime.units import counted

_WITHOUT = "drops may go uncounted, and waits may have no stream"


def remarks(profile: Profile) -> Iterator[Problem]:
    states = [process.state for process in profile.processes.values()]
    if profile.has("windows"):
        (windows,) = profile.row(
            "SELECT max(n) FROM (SELECT count(*) n FROM windows GROUP BY process)"
        )
        yield Problem(
            "window",
            f"This covers {counted(windows, 'recording window')}, not the whole run.",
            "",
        )
    if not profile.is_windowed and any("profiler_starts" in each.counters for each in states):
        yield Problem(
            "profiler_start_ignored",
            "The program calls cudaProfilerStart, and the whole run was recorded.",
            "Add --paused to record only that part.",
        )
    yield from dict.fromkeys(note for launch in profile.launches for note in launch.notes)
    yield from dict.fromkeys(_cupti_remarks(profile))
    yield from _unmeasured(profile)
    if profile.manifest.is_excerpt:
        span = Selection(from_ns=profile.manifest.from_ns, to_ns=profile.manifest.to_ns)
        yield Problem("excerpt", f"This is an excerpt: {span.describe()}.", "")
    if not profile.launches and profile.has("gpu_work") and not profile.has("calls"):
        yield Problem("no_calls", "It has no CUDA calls, so the host's side is unknown.", "")
    for python in sorted(
        {each.notes["unknown_python"] for each in states if "unknown_python" in each.notes}
    ):
        yield Problem(
            "unknown_python",
            f"There are no source lines for Python {python}.",
            "They need a regular build of CPython 3.10 to 3.14.",
        )
    if (
        (profile.options.stacks == "native" or profile.has("openacc"))
        and profile.has("frames")
        and not profile.rows("FROM frames WHERE file NOT NULL LIMIT 1")
    ):
        yield Problem(
            "no_debug_info",
            "No address could be turned into a source line.",
            "Build with -g, and have binutils' addr2line on PATH while recording.",
        )
    runs = max(Counter(launch.rank for launch in profile.launches).values(), default=0)
    if runs > 1:
        yield Problem(
            "several_runs",
            f"{runs} runs of one job wrote into this profile.",
            "Pick a process with --process, or give each run its own -o PATH.",
        )


def _cupti_remarks(profile: Profile) -> Iterator[Problem]:
    chosen = {os.path.normpath(launch.cupti) for launch in profile.launches if launch.cupti}
    for notes in (process.state.notes for process in profile.processes.values()):
        path, version = notes.get("cupti_path", ""), notes.get("cupti_version", "")
        lacks = f" It lacks {notes['cupti_lacks']}: {_WITHOUT}." if "cupti_lacks" in notes else ""
        if (
            "cupti_loaded_by" in notes
            and version.isdecimal()
            and os.path.normpath(path) not in chosen
        ):
            release = dotted(cupti_release(int(version)))
            message = (
                f"The program had loaded its own CUPTI {release}, {path}, so that one was used."
            )
            yield Problem("programs_cupti", message + lacks, "")
        elif lacks:
            yield Problem(
                "cupti_lacks_functions", f"{path} was used.{lacks}", "A newer CUPTI has them."
            )


def _unmeasured(profile: Profile) -> Iterator[Problem]:
    errors = {
        name: text for each in profile.processes.values() for name, text in each.state.notes.items()
    }
    if error := errors.get("openacc_error"):
        yield Problem("no_openacc", f"CUPTI would not trace OpenACC's regions ({error}).", "")
    if error := errors.get("allocations_error"):
        yield Problem("no_allocations", f"CUPTI would not trace allocations ({error}).", "")
    error = errors.get("unified_memory_error") or errors.get("page_faults_error")
    if error and _allocates_managed_memory(profile):
        what = "migrations and page faults" if "unified_memory_error" in errors else "page faults"
        yield Problem(
            "no_unified_memory_counters",
            f"This platform does not count the {what} of managed memory ({error}).",
            "Their time is in that of the kernels.",
        )
    if not profile.launches and not profile.has("page_faults") and uses_unified_memory(profile):
        yield Problem(
            "no_page_faults",
            "It has migrations of managed memory, but page faults were not recorded.",
            "",
        )


def _allocates_managed_memory(profile: Profile) -> bool:
    return bool(
        profile.rows(
            """SELECT 1 FROM memory_events WHERE memory LIKE '%managed'
               UNION ALL SELECT 1 FROM calls WHERE name LIKE '%llocManaged' LIMIT 1"""
        )
    )
