"""What a running recording is doing now."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.ranking import find_flaws
from gputime.analyses.origins.breakdown import Breakdown, Grouper
from gputime.analyses.origins.totals import origin_totals
from gputime.analyses.steps.scope import step_scope
from gputime.analyses.sweep.process_sweep import EVERYTHING
from gputime.analyses.sweep.summary import summarise
from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.columns import numbers, records_of, take
from gputime.profile.database import connect
from gputime.profile.metadata import ProcessState, RecordingOptions
from gputime.profile.profile import Profile
from gputime.profile.scratch import scratch_folder
from gputime.recording.conversion import process_state
from gputime.recording.liveness import launcher_is_running
from gputime.sources.following import LogFollower, recent_profile

_MOST_PROCESSES, _STEPS_SHOWN = 256, 200


@dataclass(frozen=True)
class ProcessNow:
    state: ProcessState
    silent_ns: int  # since its log was last written
    idle_ns: int | None  # since its last kernel ended; None if none has been seen
    call: str | None  # that it has been in for longest
    in_call_ns: int | None
    is_paused: bool = False


@dataclass(frozen=True)
class Recent:
    """The latest events of one process."""

    state: ProcessState
    step_times: list[int]
    parts: dict[str, int]  # as in the accounting, of its busiest GPU
    memory_bytes: int | None
    breakdown: Breakdown | None
    flaw: Flaw | None


@dataclass(frozen=True)
class Now:
    command: list[str]
    elapsed_ns: int
    has_ended: bool
    processes: list[ProcessNow]
    recent: Recent | None


class Watcher:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise GputimeError(
                f"{folder} {'is not the folder of a recording' if folder.exists() else 'does not exist'}.",
                "Name the folder that `gputime` or `gputime attach` is recording into.",
            )
        self._origin_ns = layout.read_manifest(folder).origin_unix_ns or 0
        self._folder = folder.resolve()
        self._followers: dict[Path, LogFollower] = {}
        self._samplers: dict[Path, LogFollower] = {}
        self._processes: dict[Path, ProcessNow] = {}
        self._last_kernel_ns: dict[Path, int] = {}
        self._shown: Path | None = None
        self._recent: Recent | None = None

    def look(self, with_analysis: bool) -> Now:
        """Reads each process's state. `recent` costs far more, so it is renewed only if asked for, and at the end."""
        invocations = layout.read_invocations(self._folder)
        if not invocations:
            raise GputimeError(
                f"{self._folder} is not a recording.", "Read it with `gputime report`."
            )
        has_ended = all(launcher_is_running(each) is False for each in invocations)
        now_ns = time.time_ns() - self._origin_ns
        folders = [
            each for each in layout.process_folders(self._folder) if not self._has_ended(each)
        ]
        # Files come and go under a reader. What cannot be read now is shown as it last was.
        for folder in folders[:_MOST_PROCESSES]:
            with suppress(OSError, ValueError):
                self._note(
                    self._followers.setdefault(folder, LogFollower(folder)),
                    now_ns,
                    invocations[0].options,
                )
        order = sorted(
            self._processes, key=lambda each: (self._processes[each].state.rank or 0, each)
        )
        self._shown = min(
            order,
            key=lambda each: (each not in self._last_kernel_ns, self._has_ended(each)),
            default=None,
        )
        if self._shown and (with_analysis or has_ended):
            with (
                suppress(OSError, ValueError, GputimeError, duckdb.Error),
                scratch_folder() as scratch,
                connect(scratch, folders=[scratch, self._folder], threads=1) as database,
            ):
                profile = recent_profile(
                    self._followers[self._shown], self._samplers, database, scratch
                )
                self._recent = _recent(profile) if profile else None
        ends = [each.end_ns or 0 for each in invocations]
        return Now(
            invocations[0].command,
            (max(ends) if has_ended and all(ends) else now_ns) - invocations[0].start_ns,
            has_ended,
            [self._processes[each] for each in order],
            self._recent,
        )

    def _has_ended(self, folder: Path) -> bool:
        return folder in self._processes and self._processes[folder].state.ended

    def _note(self, follower: LogFollower, now_ns: int, options: RecordingOptions) -> None:
        folder, segment = follower.folder, follower.newest(is_whole=follower.folder == self._shown)
        opened_ns: list[int] | None = None  # the start of its open recording window
        if segment and (last := segment.chunks_with("status")[-1:]):
            state = process_state(segment)
            if kernels := segment.records("kernels", segment.chunks_with("kernels")[-1:]):
                self._last_kernel_ns[folder] = int(numbers(kernels, "end_ns").max() or 0)
            windows = records_of(segment.records("windows", last))
            opened_ns = [each["start_ns"] or 0 for each in windows if each["end_ns"] is None]
            calls = segment.records("calls", last)
            is_open = np.ma.getmaskarray(numbers(calls, "end_ns")) if calls else None
            open_calls = [] if is_open is None else records_of(take(calls, is_open))
        elif parts := follower.converted():
            state, open_calls = parts[-1].index.process, []
            if folder not in self._last_kernel_ns and any(
                each.table == "kernels" for each in parts[-1].index.files
            ):
                self._last_kernel_ns[folder] = state.end_ns or 0
        else:
            return
        heard_ns, kernel_ns = state.end_ns or 0, self._last_kernel_ns.get(folder)
        call = min(open_calls, key=lambda each: each["start_ns"] or 0, default=None)
        self._processes[folder] = ProcessNow(
            state,
            max(0, now_ns - heard_ns),
            None if kernel_ns is None else max(0, heard_ns - max([kernel_ns, *(opened_ns or ())])),
            call["name"] if call else None,
            heard_ns - (call["start_ns"] or 0) if call else None,
            is_paused=opened_ns == [] and options.has_window,
        )


def _recent(profile: Profile) -> Recent | None:
    summary = summarise(profile, EVERYTHING)
    (process,) = summary.processes.values()
    if not len(process.work.groups):
        return None
    scope = step_scope(summary, None, None)
    work = scope.tables.work if scope else process.work
    grouper = Grouper(
        list(origin_totals(process.model, work)), scope.steps.count if scope else None
    )
    busiest = max(process.times, key=lambda each: each.totals.times.kernels)
    (memory_bytes,) = profile.row(
        "SELECT sum(bytes) FROM allocations WHERE end_ns IS NULL AND memory = 'device'"
    )
    return Recent(
        process.model.state,
        scope.steps.durations[scope.steps.counted][-_STEPS_SHOWN:].tolist() if scope else [],
        {
            part: ns
            for part, ns in busiest.account.parts.items()
            if part not in ("start_up", "shutdown")
        },
        memory_bytes,
        next((each for each in map(grouper.by, ("layer", "line", "kind")) if each.rows), None),
        next(iter(find_flaws(summary, summary, in_steps=scope is not None)), None),
    )
