"""Sweeps one process, a slice at a time, going on from whatever was stored."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise, starmap, takewhile
from typing import Any, TypeVar

from gputime.analyses.sweep.progress import Progress, SliceTimes, Stretch
from gputime.analyses.sweep.step_guess import StepGuess
from gputime.analyses.sweep.totals import Totals
from gputime.analyses.time.device_totals import DeviceTotals, Neighbours
from gputime.analyses.totals.reducers import Tables
from gputime.model.arrays import no_numbers
from gputime.model.coverage import Coverage, DeviceCoverage, coverage_of
from gputime.model.intervals import NEVER, fingerprint_of
from gputime.model.landmarks import Landmarks
from gputime.model.launch_order import LaunchOrder, Moments, moments_of
from gputime.model.run import ProcessModel
from gputime.model.slices import TimeSlice, slice_edges
from gputime.model.step_finder import StepFinder
from gputime.model.step_times import Marks, StepClock
from gputime.model.steps import Steps
from gputime.profile.columns import LARGEST
from gputime.profile.database import usable_cores

EVERYTHING = (-LARGEST, LARGEST)

_MOST_THREADS = 3  # more would only wait for the one that reads, and each holds a slice in memory
_WHOLE = b""  # in place of a fingerprint, for the tables of all of a slice

_T = TypeVar("_T")


class ProcessSweep:
    """A GPU's time depends on the coverage, which is certain only once the whole process has been seen.

    So each slice is reduced for the coverage that the slices so far suggest. `device_totals` sweeps a
    slice again only if the coverage that it is asked about differs there.
    """

    def __init__(
        self, process: ProcessModel, progress: Progress, span: tuple[int, int] | None = EVERYTHING
    ) -> None:
        """Prepares a sweep that continues from `progress`.

        The sweep also works out the accounting of the time in `span`. Pass None if no accounting is
        needed.
        """
        self.process = process
        self.progress = progress
        self._span = span
        self._last_slice: TimeSlice | None = None

    def advance(self, until_ns: int) -> None:
        """Sweeps the whole slices that fit before that time. With LARGEST, it sweeps all that is left."""
        from_ns = self.progress.swept_until_ns
        if from_ns == LARGEST:
            return
        edges = [from_ns, *slice_edges(self.process, from_ns, until_ns)]
        edges += [LARGEST] if until_ns == LARGEST else []
        slices, guess = self._read(edges), StepGuess(self.process)
        for stretch, moments in (
            _in_parallel(_reduce, slices) if len(edges) > 2 else starmap(_reduce, slices)
        ):
            self.progress.add(stretch)
            if edges == list(EVERYTHING):  # the only slice stays in memory
                stretch.slices[0].marks.add(moments, no_numbers(), no_numbers())
            elif self._span:
                guess.mark(self.progress.stretches, moments)

    def _read(self, edges: list[int]) -> Iterator[tuple[TimeSlice, Landmarks, Coverage | None]]:
        """Yields each slice, its landmarks, and the coverage estimated from the slices so far."""
        so_far = [each.totals.landmarks for each in self.progress.stretches]
        for start_ns, end_ns in pairwise(edges):
            first_work_ns = min(
                (ns for each in so_far for ns in each.first_work_ns.values()), default=LARGEST
            )
            time_slice = self._last_slice = TimeSlice(self.process, start_ns, end_ns, first_work_ns)
            landmarks = Landmarks.of(time_slice)
            so_far = [Landmarks.merged([*so_far, landmarks])]
            expected = coverage_of(self.process, so_far[0], more_to_come=end_ns < LARGEST)
            yield time_slice, landmarks, expected.between(*self._span) if self._span else None

    @cached_property
    def totals(self) -> Totals:
        self.advance(LARGEST)
        self.progress.stretches = [Stretch.merged(self.progress.stretches)]
        return self.progress.stretches[0].totals

    @cached_property
    def coverage(self) -> Coverage:
        return coverage_of(self.process, self.totals.landmarks)

    @cached_property
    def steps(self) -> Steps | None:
        return self._find_steps(self.coverage, self.totals.landmarks)

    def finish_for_storing(self) -> None:
        """Sweeps the rest, and works out all that a report on the whole process will ask of the slices."""
        self._prepare(self.coverage, self.steps)

    def prepare_steps_so_far(self) -> float:
        """Adds up the steady steps that have been swept, so that little is left for the exit.

        Returns the seconds that it took to find them, which grow with the run.
        """
        began_s = time.monotonic()
        landmarks = Landmarks.merged([each.totals.landmarks for each in self.progress.stretches])
        coverage = coverage_of(self.process, landmarks, more_to_come=True)
        steps = self._find_steps(coverage, landmarks)
        took_s = time.monotonic() - began_s
        # The last slice ends in the middle of a step, and would have to be done again.
        self._prepare(coverage, steps, self._slices[-1].start_ns)
        return took_s

    def _prepare(self, coverage: Coverage, steps: Steps | None, until_ns: int = LARGEST) -> None:
        for times in takewhile(lambda each: each.end_ns <= until_ns, self._slices):
            for device, whole in coverage.devices.items():
                covered = [whole, whole.within(steps.on_gpu)] if steps else [whole]
                used = [self._in_slice(times, device, each) for each in covered]
                times.devices[device] = _only(times.devices.get(device, {}), used)
            used_tables = [times.tables[_WHOLE], steps and self._tables_in_slice(times, steps)]
            times.tables = _only(times.tables, used_tables)

    def _find_steps(self, coverage: Coverage, landmarks: Landmarks) -> Steps | None:
        parts, slices = [each.totals for each in self.progress.stretches], self._slices
        order = LaunchOrder.merged([each.order for each in parts]) if parts[1:] else parts[0].order
        labels = {id: label for each in parts for id, label in each.work.labels.items()}
        clock = StepClock(
            order,
            [each.marks for each in slices],
            lambda number: moments_of(self._read_again(slices[number])),
        )
        return StepFinder(self.process, coverage, landmarks, order, labels, clock).find()

    def in_steps(self, steps: Steps, coverage: Coverage) -> tuple[Tables, dict[int, DeviceTotals]]:
        """Adds up the tables, and each device's time, over the steps that are counted."""
        tables = []
        for times in self._slices:  # together, so that a slice is read again at most once
            tables.append(self._tables_in_slice(times, steps))
            for device, whole in coverage.devices.items():
                self._in_slice(times, device, whole.within(steps.on_gpu))
        return Tables.merged(list(filter(None, tables)) or [self._tables_of_nothing()]), {
            device: self.device_totals(device, whole.within(steps.on_gpu))
            for device, whole in coverage.devices.items()
        }

    def device_totals(self, device: int, coverage: DeviceCoverage) -> DeviceTotals:
        """Adds up the device's time. A slice is read again if it has no totals for this coverage."""
        slices = self._slices
        parts = [totals for each in slices if (totals := self._in_slice(each, device, coverage))]
        edges = [each.edges[device] for each in slices if device in each.edges]
        return DeviceTotals.merged(parts).finish(edges) if parts else DeviceTotals.nothing()

    @property
    def _slices(self) -> list[SliceTimes]:
        return [each for stretch in self.progress.stretches for each in stretch.slices]

    def _in_slice(
        self, times: SliceTimes, device: int, whole: DeviceCoverage
    ) -> DeviceTotals | None:
        if not len(whole.active.clipped(times.start_ns, times.end_ns)):
            return None
        coverage = whole.clipped(times.start_ns, times.end_ns)
        known, fingerprint = times.devices.setdefault(device, {}), coverage.fingerprint()
        if fingerprint not in known:
            known[fingerprint] = DeviceTotals.of(self._read_again(times), device, coverage)
        return known[fingerprint]

    def _tables_in_slice(self, times: SliceTimes, steps: Steps) -> Tables | None:
        spans = [
            each.clipped(times.start_ns, times.end_ns) for each in (steps.on_gpu, steps.on_cpu)
        ]
        if not any(map(len, spans)):
            return None
        is_whole = all(each.total == times.end_ns - times.start_ns for each in spans)
        key = _WHOLE if is_whole else fingerprint_of(*spans)
        if key not in times.tables:
            times.tables[key] = Tables.of(self._read_again(times).only(*spans))
        return times.tables[key]

    def _tables_of_nothing(self) -> Tables:
        return Tables.of(self._read_again(self._slices[-1]).only(NEVER, NEVER))

    def _read_again(self, times: SliceTimes) -> TimeSlice:
        if not self._last_slice or self._last_slice.start_ns != times.start_ns:
            self._last_slice = TimeSlice(self.process, times.start_ns, times.end_ns)
        return self._last_slice


def _only(stored: dict[bytes, _T], used: Sequence[object]) -> dict[bytes, _T]:
    return {key: value for key, value in stored.items() if any(value is each for each in used)}


def _reduce(
    time_slice: TimeSlice, landmarks: Landmarks, expected: Coverage | None
) -> tuple[Stretch, Moments]:
    totals = Totals.of(time_slice, landmarks)
    tables = {_WHOLE: Tables(totals.work, totals.calls, totals.ranges)} if expected else {}
    times = SliceTimes(time_slice.start_ns, time_slice.end_ns, {}, {}, tables, Marks.none())
    if expected:
        times.edges = Neighbours.at_the_edges(time_slice)
        for device, whole in expected.devices.items():
            if len((coverage := whole.clipped(times.start_ns, times.end_ns)).active):
                times.devices[device] = {
                    coverage.fingerprint(): DeviceTotals.of(time_slice, device, coverage)
                }
    stretch = Stretch(
        totals, [times], time_slice.reach_ns, time_slice.highest_unlaunched_correlation
    )
    return stretch, moments_of(time_slice)


def _in_parallel(function: Callable[..., _T], arguments: Iterable[tuple[Any, ...]]) -> Iterator[_T]:
    """Yields the results in order. Unlike Executor.map, it takes the arguments only as threads come free."""
    threads = min(_MOST_THREADS, usable_cores())
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[_T]] = deque()
        for each in arguments:
            running.append(pool.submit(function, *each))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (each.result() for each in running)
