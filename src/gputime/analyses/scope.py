"""The stretches of time that a process's accounting covers."""

from dataclasses import dataclass

from gputime.analyses.intervals import Intervals
from gputime.analyses.timeline import NONE
from gputime.analyses.windows import Covered, covered_by_windows
from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile


@dataclass(frozen=True)
class Scope:
    wall: Intervals
    # For each device: the wall time without the start-up and the shutdown.
    active: dict[int, Intervals]
    stretches: Intervals  # of all devices, broken only between windows


def scope_of(process: Profile, from_ns: int | None, to_ns: int | None) -> Scope:
    devices = process.rows(
        f"""
        SELECT coalesce(device, {NONE}), min(start_ns), max(end_ns) FROM gpu_work
        WHERE end_ns IS NOT NULL GROUP BY ALL ORDER BY ALL
        """
    )
    times = [*_life(process), *(time for _, *span in devices for time in span)]
    start, end = min(times, default=0), max(times, default=0)
    wall, unseen = _covered(process, start, end)
    # A window that opens later, or closes sooner, is the user's own cut of those two.
    is_whole = bool(len(wall)) and not process.manifest.is_excerpt
    has_start_up, has_shutdown = (
        is_whole and wall.starts[0] <= start,
        is_whole and wall.ends[-1] >= end,
    )
    for low, high in ((from_ns, to_ns), (process.manifest.from_ns, process.manifest.to_ns)):
        wall = wall.clipped(-LARGEST if low is None else low, LARGEST if high is None else high)
    working = {
        device: wall.clipped(first if has_start_up else -LARGEST, last if has_shutdown else LARGEST)
        for device, first, last in devices
    } or {NONE: wall}
    left_out = Intervals.joined(unseen, overhead_spans(process, "counters"))
    active = {device: each.without(left_out) for device, each in working.items()}
    return Scope(wall.without(left_out), active, Intervals.joined(*working.values()))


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


def _covered(process: Profile, start: int, end: int) -> Covered:
    if process.has("windows"):
        stretches, unseen = covered_by_windows(process)
        return Covered(stretches.clipped(start, end), unseen)
    options = process.options
    is_open = not (options.paused or options.range or options.delay_ns)
    return Covered(Intervals.of([(start, end)] if is_open else []), Intervals.of([]))
