"""Finds a process's steps, from its own ranges or else from its launches, and says what kind each is."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gputime.model.coverage import Coverage
from gputime.model.intervals import Intervals
from gputime.model.labels import WorkLabel
from gputime.model.landmarks import Landmarks
from gputime.model.launch_order import LaunchOrder
from gputime.model.main_loop import SAMPLED_LAUNCHES, Loop, find_loop
from gputime.model.other_work import OtherWork
from gputime.model.run import ProcessModel
from gputime.model.site_traits import SiteTraits
from gputime.model.step_ranges import FEWEST_STEPS, StepRanges, find_step_ranges
from gputime.model.step_times import StepClock
from gputime.model.steps import StepKind, Steps, warm_up_steps
from gputime.profile.columns import LARGEST, Numbers

# The first step may have this many times the launches of the second: it sets up the optimizer's state.
_LONGEST_FIRST_STEP = 4
_LIKE_THE_OTHERS = 0.1
_SMALLEST_STEADY_SHARE = 0.2


@dataclass(frozen=True)
class _Edges:
    """The start of each step. The first two arrays also have the end of the last."""

    on_gpu: Numbers
    on_cpu: Numbers
    positions: Numbers  # in the sequence of launches; empty if the steps could not be placed in it


@dataclass(frozen=True)
class StepFinder:
    process: ProcessModel
    coverage: Coverage
    landmarks: Landmarks
    order: LaunchOrder
    labels: Mapping[int, WorkLabel]
    clock: StepClock

    def find(self) -> Steps | None:
        """Returns None if nothing repeats, or if no step is whole and steady."""
        if not len(self.order):
            return None
        ranges = find_step_ranges(self.process, self.coverage)
        if ranges and len(ranges.starts) >= FEWEST_STEPS and not ranges.is_a_librarys:
            return self._from_ranges(ranges)
        # Counters stretch the kernels and the gaps, so there would be no step time to give.
        found = None if self.process.profile.has("metrics") else self._from_launches()
        if not ranges:
            return found
        if len(ranges.starts) < FEWEST_STEPS:  # what repeats inside such a step is its layers
            is_inside = (
                found and found.edges[0] >= ranges.starts[0] and found.cpu_edges[-2] < ranges.end_ns
            )
            return None if is_inside else found
        is_the_same_loop = found and abs(len(found) - len(ranges.starts)) <= 1
        return self._from_ranges(ranges) if is_the_same_loop or not found else found

    @cached_property
    def _traits(self) -> SiteTraits:
        return SiteTraits.of(self.order.sites, self.labels, self.process.origins)

    def _from_ranges(self, ranges: StepRanges) -> Steps | None:
        first_launches = self.clock.after(np.append(ranges.starts, ranges.end_ns))
        count, last_ns = len(ranges.starts), max(self.landmarks.last_work_ns.values())
        on_cpu = np.append(ranges.starts, ranges.end_ns)
        edges = _Edges(on_cpu, on_cpu, first_launches.positions[:0])
        # A CPU that runs ahead takes its steps early. An excerpt cuts its first and last steps short.
        if len(first_launches) >= count and not self.process.profile.manifest.is_excerpt:
            on_gpu = np.append(first_launches.starts, last_ns)[: count + 1]
            if on_gpu[0] < on_gpu[count - 1]:
                edges = _Edges(on_gpu, on_cpu, first_launches.positions[:count])

        warm_up = warm_up_steps(np.diff(ranges.starts))
        warm_up_ns = int(on_cpu[warm_up] - on_cpu[0])
        # A CPU that is far ahead may take its first steps more slowly without the GPU ever noticing.
        if warm_up_ns < warm_up * np.diff(edges.on_gpu[warm_up:-1]).mean() / 2:
            warm_up = 0
        return self._classified(ranges.name, edges, warm_up, on_cpu)

    def _from_launches(self) -> Steps | None:
        first = max(0, (len(self.order) - SAMPLED_LAUNCHES) // 2)
        sample = self.order.between(first, first + SAMPLED_LAUNCHES)
        if not (loop := find_loop(sample, self._traits)):
            return None
        edges = self._edges_of(loop)
        durations, launches = np.diff(edges.on_gpu), np.diff(edges.positions)
        usual = np.median(launches)
        is_first_unlike = abs(launches[0] - usual) > _LIKE_THE_OTHERS * usual or (
            2 * durations[0] < np.median(durations)
        )
        steps = self._classified(None, edges, int(is_first_unlike), edges.on_gpu)
        return (
            steps if steps and self._is_the_work(steps, sample, edges.positions - first) else None
        )

    def _is_the_work(self, steps: Steps, sample: Numbers, positions: Numbers) -> bool:
        """Returns False for a small loop, such as one over the gradients, that the real work interrupts."""
        before = np.concatenate(([0], np.cumsum(self._traits.weights[sample])))
        weights = np.diff(before[np.append(positions, len(sample)).clip(0, len(sample))])
        steady, other = (
            weights[steps.kinds == kind].sum() for kind in (StepKind.STEADY, StepKind.OTHER_WORK)
        )
        return bool(steady >= _SMALLEST_STEADY_SHARE * (steady + other))

    def _edges_of(self, loop: Loop) -> _Edges:
        sites = self.order.sites
        openings = loop.closings(self.order.positions_of(np.arange(len(sites)) == loop.site)) + 1
        earliest = openings[0] - _LONGEST_FIRST_STEP * (openings[1] - openings[0])
        may_open = loop.members & (sites.positions >= earliest) & (self._traits.weights > 0)
        may_open[loop.site] = True
        opener = np.flatnonzero(may_open)[sites.positions[may_open].argmin()]
        later = self.clock.at(openings)
        on_gpu, on_cpu = (
            np.concatenate(([first[opener]], rest, [end_ns]))[: len(openings) + 1]
            for first, rest, end_ns in (
                (sites.starts, later.starts, max(self.landmarks.last_work_ns.values())),
                (sites.cpu_starts, later.cpu_starts, self.process.state.end_ns or 0),
            )
        )
        # What comes after the loop does not belong to its last step.
        if len(later) == len(openings):
            on_gpu[-1] = min(on_gpu[-1], on_gpu[-2] + np.diff(on_gpu[1:-1]).max())
        on_cpu = np.where(on_cpu == -LARGEST, on_gpu, on_cpu)  # where no launching call is known
        positions = np.append(sites.positions[opener], openings[:-1])
        return _Edges(on_gpu, np.maximum.accumulate(on_cpu), positions)

    def _classified(
        self, name: str | None, edges: _Edges, warm_up: int, clock: Numbers
    ) -> Steps | None:
        """`warm_up` is the least number of warm-up steps. Their time is taken from the edges in `clock`."""
        on_gpu = np.maximum.accumulate(edges.on_gpu)
        durations, on_cpu = np.diff(on_gpu), Intervals(edges.on_cpu[:-1], edges.on_cpu[1:])
        kinds = np.full(len(durations), StepKind.STEADY, np.int8)
        kinds[self.landmarks.time_in("watching").time_in_each(on_cpu) > 0] = StepKind.WATCHED
        other_work = OtherWork(self.order, self._traits, edges.positions, durations)
        # Watching changes some of PyTorch's own choices of kernels, but hardly their number.
        is_watched = kinds[other_work.steps] == StepKind.WATCHED
        kinds[other_work.steps[~is_watched | other_work.has_more_launches]] = StepKind.OTHER_WORK
        if len(self.coverage.stretches) > 1 and not self.process.profile.options.range:
            recorded = self.coverage.stretches.time_in_each(Intervals(on_gpu[:-1], on_gpu[1:]))
            is_cut = recorded < durations
            # A window that opens in the middle of a step can make its first step seem unusual.
            is_cut[1:] |= is_cut[:-1] & (kinds[1:] == StepKind.OTHER_WORK)
            kinds[is_cut] = StepKind.PARTIAL
        kinds[-1] = StepKind.PARTIAL

        steady = np.flatnonzero(kinds == StepKind.STEADY)
        if not len(steady := steady[steady >= warm_up]):
            return None
        if slow := warm_up_steps(durations[steady]):
            warm_up = int(steady[slow - 1]) + 1
        # Other work at the very start is loading or capturing graphs, unless it comes again later.
        first_usual = warm_up + int(np.argmax(kinds[warm_up:] != StepKind.OTHER_WORK))
        comes_again = (kinds[first_usual:] == StepKind.OTHER_WORK).any()
        warm_up = max(warm_up, min(1, first_usual)) if comes_again else first_usual
        kinds[:warm_up] = np.where(
            kinds[:warm_up] == StepKind.WATCHED, StepKind.WATCHED, StepKind.WARM_UP
        )
        return Steps(
            name,
            on_gpu,
            edges.on_cpu,
            kinds,
            kinds == StepKind.STEADY,
            int(np.diff(clock)[kinds == StepKind.WARM_UP].sum()),
            other_work.name(self.process, self.labels, kinds == StepKind.OTHER_WORK),
        )
