"""The stretches of time that a process's accounting covers."""

from dataclasses import dataclass

from gputime.analyses.intervals import Intervals
from gputime.analyses.timeline import NONE
from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile


@dataclass(frozen=True)
class Scope:
    wall: Intervals
    # For each device: the wall time without the start-up and the shutdown.
    active: dict[int, Intervals]


# Each lasts until the work that was launched in it has ended, so they may overlap.
WINDOWS_SQL = f"""(
    WITH spans AS (
        SELECT process, coalesce(start_ns, {-LARGEST}) AS opened, coalesce(end_ns, {LARGEST}) AS closed FROM windows
    )
    FROM spans
    UNION ALL
    SELECT spans.process, opened, max(end_ns) FROM gpu_work
    ASOF JOIN spans ON gpu_work.process = spans.process AND start_ns >= opened
    WHERE end_ns IS NOT NULL GROUP BY ALL)"""


def scope_of(process: Profile, from_ns: int | None, to_ns: int | None) -> Scope:
    devices = process.rows(
        f"""
        SELECT coalesce(device, {NONE}), min(start_ns), max(end_ns) FROM gpu_work
        WHERE end_ns IS NOT NULL GROUP BY ALL ORDER BY ALL
        """
    )
    times = [*_life(process), *(time for _, *span in devices for time in span)]
    start, end = min(times, default=0), max(times, default=0)
    wall = _windows(process, start, end) if process.is_windowed else Intervals.of([(start, end)])
    # A window that opens later, or closes sooner, is the user's own cut of those two.
    is_whole = bool(len(wall)) and not process.manifest.is_excerpt
    has_start_up, has_shutdown = (
        is_whole and wall.starts[0] <= start,
        is_whole and wall.ends[-1] >= end,
    )
    for low, high in ((from_ns, to_ns), (process.manifest.from_ns, process.manifest.to_ns)):
        wall = wall.clipped(-LARGEST if low is None else low, LARGEST if high is None else high)
    if len(distorted := overhead_spans(process, "counters")):
        wall = wall.without(distorted)
    active = {
        device: wall.clipped(first if has_start_up else -LARGEST, last if has_shutdown else LARGEST)
        for device, first, last in devices
    }
    return Scope(wall, active or {NONE: wall})


def overhead_spans(process: Profile, *names: str) -> Intervals:
    if not process.has("overheads"):
        return Intervals.of([])
    spans = process.arrays(
        f"SELECT start_ns, end_ns FROM overheads WHERE name IN {list(names)} AND end_ns NOT NULL"
    )
    return Intervals.union_of(spans["start_ns"], spans["end_ns"])


def _life(process: Profile) -> list[int]:
    state = process.only_process.state
    # The launcher also sees the driver's teardown, which comes after the log's end.
    seen = [each.end_ns for each in process.launches if state.ended and each.started(state)]
    return [time for time in (state.start_ns, state.end_ns, *seen) if time is not None]


def _windows(process: Profile, start: int, end: int) -> Intervals:
    if not process.has("windows"):
        is_open = not (process.options.paused or process.options.range or process.options.delay_ns)
        return Intervals.of([(start, end)] if is_open else [])
    return Intervals.of(process.rows(f"SELECT opened, closed FROM {WINDOWS_SQL}")).clipped(
        start, end
    )
