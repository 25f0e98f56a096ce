"""Sweeps one process, a slice at a time, going on from whatever was stored."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any

from gputime.analyses.sweep.progress import Progress, SliceTimes, Stretch
from gputime.analyses.sweep.totals import Totals
from gputime.analyses.time.device_totals import DeviceTotals, Neighbours
from gputime.model.coverage import Coverage, DeviceCoverage, coverage_of
from gputime.model.landmarks import Landmarks
from gputime.model.run import ProcessModel
from gputime.model.slices import TimeSlice, slice_edges
from gputime.profile.columns import LARGEST
from gputime.profile.database import usable_cores

EVERYTHING = (-LARGEST, LARGEST)

_MOST_THREADS = 3  # more would only wait for the one that reads, and each holds a slice in memory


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
        slices = self._read(edges)
        for stretch in (
            _in_parallel(_reduce, slices) if len(edges) > 2 else starmap(_reduce, slices)
        ):
            self.progress.add(stretch)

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

    def finish_for_storing(self) -> None:
        """Sweeps the rest, and corrects the slices whose coverage turned out otherwise than expected."""
        for device, coverage in self.coverage.devices.items():
            self.device_totals(device, coverage, keep=True)

    def device_totals(
        self, device: int, coverage: DeviceCoverage, keep: bool = False
    ) -> DeviceTotals:
        """Adds up the device's time under this coverage.

        A slice that was swept under another coverage is swept again. With `keep`, its new totals
        replace the stored ones.
        """
        slices = [each for stretch in self.progress.stretches for each in stretch.slices]
        parts = [
            totals for each in slices if (totals := self._in_slice(each, device, coverage, keep))
        ]
        edges = [each.edges[device] for each in slices if device in each.edges]
        return DeviceTotals.merged(parts).finish(edges) if parts else DeviceTotals.nothing()

    def _in_slice(
        self, times: SliceTimes, device: int, whole: DeviceCoverage, keep: bool
    ) -> DeviceTotals | None:
        if not len(whole.active.clipped(times.start_ns, times.end_ns)):
            return None
        coverage = whole.clipped(times.start_ns, times.end_ns)
        fingerprint = coverage.fingerprint()
        if (stored := times.devices.get(device)) and stored[0] == fingerprint:
            return stored[1]
        if not self._last_slice or self._last_slice.start_ns != times.start_ns:
            self._last_slice = TimeSlice(self.process, times.start_ns, times.end_ns)
        totals = DeviceTotals.of(self._last_slice, device, coverage)
        if keep:
            times.devices[device] = fingerprint, totals
        return totals


def _reduce(time_slice: TimeSlice, landmarks: Landmarks, expected: Coverage | None) -> Stretch:
    totals = Totals.of(time_slice, landmarks)
    times = SliceTimes(time_slice.start_ns, time_slice.end_ns, {}, {})
    if expected:
        times.edges = Neighbours.at_the_edges(time_slice)
        for device, whole in expected.devices.items():
            if len((coverage := whole.clipped(times.start_ns, times.end_ns)).active):
                times.devices[device] = (
                    coverage.fingerprint(),
                    DeviceTotals.of(time_slice, device, coverage),
                )
    return Stretch(totals, [times], time_slice.reach_ns, time_slice.highest_unlaunched_correlation)


def _in_parallel(
    function: Callable[..., Stretch], arguments: Iterable[tuple[Any, ...]]
) -> Iterator[Stretch]:
    """Yields the results in order. Unlike Executor.map, it takes the arguments only as threads come free."""
    threads = min(_MOST_THREADS, usable_cores())
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Stretch]] = deque()
        for each in arguments:
            running.append(pool.submit(function, *each))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (each.result() for each in running)
