"""Which stretches of a process's time were recorded, and which of them were not ordinary work."""

from dataclasses import dataclass, replace

import numpy as np

from gputime.model.events import NONE
from gputime.model.intervals import ALWAYS, NEVER, Intervals, fingerprint_of
from gputime.model.landmarks import Landmarks
from gputime.model.recording_windows import Covered
from gputime.model.run import ProcessModel
from gputime.profile.columns import LARGEST


@dataclass(frozen=True)
class DeviceCoverage:
    """All that is needed, beside the events, to say where one GPU's time went."""

    active: Intervals  # the wall time, without the start-up and the shutdown
    compiling: Intervals  # while XLA compiled
    trials: Intervals  # while any autotuner may have run kernels, which includes `compiling`
    pauses: Intervals  # for the profiler, and for the driver to load or compile kernels

    def clipped(self, start_ns: int, end_ns: int) -> "DeviceCoverage":
        active = self.active.clipped(start_ns, end_ns)
        return DeviceCoverage(
            active, *(each.within(active) if len(each) else each for each in self._others())
        )

    def within(self, spans: Intervals) -> "DeviceCoverage":
        return replace(self, active=self.active.within(spans))

    def fingerprint(self) -> bytes:
        """Returns a hash of the content, by which a stored result is known to be for the same coverage."""
        return fingerprint_of(self.active, *self._others())

    def _others(self) -> tuple[Intervals, ...]:
        return self.compiling, self.trials, self.pauses


@dataclass(frozen=True)
class Coverage:
    wall: Intervals  # what was recorded and selected, without unseen work and the replays for counters
    devices: dict[int, DeviceCoverage]  # a process with no GPU work has the one device NONE
    # From the first work to the last on any device, broken only between windows.
    stretches: Intervals
    recorded: Intervals  # the windows, each until its work has ended; ALWAYS if there are none
    profiler: Intervals  # the profiler's own pauses
    compiling: Intervals  # while XLA compiled, also before the first work and after the last
    launches_run_nothing: Intervals  # while a graph is captured, and between recording windows

    def between(self, start_ns: int, end_ns: int) -> "Coverage":
        return replace(
            self,
            wall=self.wall.clipped(start_ns, end_ns),
            devices={
                device: each.clipped(start_ns, end_ns) for device, each in self.devices.items()
            },
            stretches=self.stretches.clipped(start_ns, end_ns),
        )


def coverage_of(
    process: ProcessModel, landmarks: Landmarks, *, more_to_come: bool = False
) -> Coverage:
    """Works out which of the process's time was recorded, and which went to compiling or profiling.

    With `more_to_come`, the landmarks are only those seen so far, and every GPU is assumed to have
    more work later.
    """
    first_ns = landmarks.first_work_ns
    last_ns = dict.fromkeys(first_ns, LARGEST) if more_to_come else landmarks.last_work_ns
    times = [
        *_life(process),
        *first_ns.values(),
        *last_ns.values(),
        *([LARGEST] if more_to_come else []),
    ]
    start, end = min(times, default=0), max(times, default=0)
    recorded, unseen = _covered(process, landmarks)
    kept_from_ns = bounds(process.state.kept_from_ns, None)[0]
    wall, manifest = recorded.clipped(max(start, kept_from_ns), end), process.profile.manifest
    # A window that opens later, or closes sooner, is the user's own cut of the start-up and the shutdown.
    is_whole = bool(len(wall)) and not manifest.is_excerpt
    has_start_up, has_shutdown = (
        is_whole and wall.starts[0] <= start,
        is_whole and wall.ends[-1] >= end,
    )
    wall = wall.clipped(*bounds(manifest.from_ns, manifest.to_ns))
    working = {
        device: wall.clipped(
            first if has_start_up else -LARGEST, last_ns[device] if has_shutdown else LARGEST
        )
        for device, first in sorted(first_ns.items())
    } or {NONE: wall}

    left_out = Intervals.joined(unseen, landmarks.time_in("counters"))
    compiling = landmarks.time_in("compiling")
    trials = Intervals.joined(compiling, landmarks.autotuning())
    pauses = landmarks.time_in("profiler", "JIT compilation", "module loading")
    windows = process.windows
    between_windows = Intervals.union_of(
        windows.ends, np.append(windows.starts[1:], LARGEST)[: len(windows)]
    )
    return Coverage(
        wall=wall.without(left_out),
        devices={
            device: DeviceCoverage(each.without(left_out), compiling, trials, pauses)
            for device, each in working.items()
        },
        stretches=Intervals.joined(*working.values()),
        recorded=recorded,
        profiler=landmarks.time_in("profiler"),
        compiling=compiling,
        launches_run_nothing=Intervals.joined(
            landmarks.capturing(windows), between_windows, ALWAYS.clipped(-LARGEST, kept_from_ns)
        ),
    )


def bounds(from_ns: int | None, to_ns: int | None) -> tuple[int, int]:
    return -LARGEST if from_ns is None else from_ns, LARGEST if to_ns is None else to_ns


def _life(process: ProcessModel) -> list[int]:
    state = process.state
    # The launcher also sees the driver's teardown, which comes after the log's end.
    seen = [
        each.end_ns for each in process.profile.invocations if state.ended and each.started(state)
    ]
    return [time for time in (state.start_ns, state.end_ns, *seen) if time is not None]


def _covered(process: ProcessModel, landmarks: Landmarks) -> Covered:
    if len(process.windows):
        return landmarks.windows.covered(process.windows)
    options = process.profile.options
    never_opened = options.paused or options.range or options.delay_ns
    return Covered(NEVER if never_opened else ALWAYS, process.earlier_work)
