"""What the CPU did in the start-up and the warm-up, or in the whole of a run with no GPU work."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from gputime.analyses.host.hot_spots import costliest_functions
from gputime.analyses.sweep.summary import Summary
from gputime.analyses.time.accounting import DeviceTime, busiest
from gputime.frameworks.framework import Chore
from gputime.model.host_samples import SampledProcess, Samples, sampled_process
from gputime.model.intervals import Intervals
from gputime.model.source_lines import Place
from gputime.model.steps import Steps
from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile

_MOST_PARTS = 20


@dataclass(frozen=True)
class HostPart:
    chore: str | None  # None for the program's own code
    name: str | None  # of the package that was imported, of the compiler, or of a function
    place: Place | None
    ns: int  # an estimate, from samples


@dataclass(frozen=True)
class HostTime:
    process: int
    start_up: list[HostPart]
    warm_up: list[HostPart]
    functions: list[HostPart]  # in the whole run, and only if it has no GPU work


def host_time(timed: Summary, span: tuple[int, int]) -> HostTime | None:
    """Describes the process of the busiest GPU, or else the one that ran the most. None if it has no samples."""
    profile, within = timed.model.profile, Intervals.of([span])
    time = busiest(timed.times)
    if time and time.account.busy_ns:
        own = timed.processes[time.account.process]
        process = sampled_process(own.model.profile, own.model.number)
        if not process or own.model.state.kept_from_ns is not None:
            return None
        stages = _stages(time, own.steps, int(own.coverage.devices[time.device].active.starts[0]))
        start_up, warm_up = (
            _parts(process, process.launching_samples.during(each.within(within)))
            for each in stages
        )
        return HostTime(process.number, start_up, warm_up, [])
    number = _most_active(profile)
    if number is None or not (process := sampled_process(profile, number)):
        return None
    samples = process.launching_samples.during(within)
    is_chore = np.isin(samples.stacks, samples.where_stack(process.stacks.chore).stacks)
    parts = _parts(process, samples[is_chore])
    parts += [
        HostPart(None, name, None, ns)
        for name, ns in costliest_functions(samples[~is_chore], process.stacks)
    ]
    return HostTime(number, [], [], sorted(parts, key=lambda each: -each.ns)[:_MOST_PARTS])


def _most_active(profile: Profile) -> int | None:
    if not (numbers := profile.sampled_numbers):
        return None
    return int(
        profile.file_rows(
            f"""SELECT process FROM ({profile.sampling.rows("sample_runs", numbers)}) GROUP BY process
                ORDER BY sum(count) FILTER (state <> 'blocked') DESC, process LIMIT 1"""
        )[0][0]
    )


def _stages(
    time: DeviceTime, steps: Steps | None, first_work_ns: int
) -> tuple[Intervals, Intervals]:
    if steps:
        first_ns = int(steps.edges[0])
        return Intervals.of([(-LARGEST, first_ns)]), Intervals.of(
            [(first_ns, steps.warm_up_end_ns)]
        )
    pauses = (each.longest for each in time.single_gaps if not time.is_warm(each.longest))
    return Intervals.of([(-LARGEST, first_work_ns)]), Intervals.of(
        (gap.start_ns, gap.end_ns) for gap in pauses
    )


def _parts(process: SampledProcess, samples: Samples) -> list[HostPart]:
    """Adds up the samples by chore, and the rest by the user's line."""
    totals: Counter[tuple[str | None, str | None, Place | None]] = Counter()
    for stack, ns in samples.ns_by_stack().items():
        if call := process.stacks.chore(stack):
            is_named = call.chore in (Chore.IMPORTING, Chore.COMPILING, Chore.FILE_IO)
            totals[call.chore.value, (call.name or None) if is_named else None, None] += ns
        elif line := process.stacks.line(stack):
            totals[None, line.function, line] += ns
    return [HostPart(*key, ns) for key, ns in totals.most_common(_MOST_PARTS)]
