"""Finds the loop whose iterations are a program's steps, from the sequence of its launches alone.

A site that recurs at even distances marks a loop. So does one that comes in evenly spaced bursts, as an
optimizer's kernels do. Loops nest: layers in steps in epochs. docs/steps.md says which level is taken.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gputime.model.events import NONE, Rows
from gputime.model.site_traits import SiteTraits
from gputime.profile.columns import LARGEST, Numbers

SAMPLED_LAUNCHES = 500_000  # a longer sequence is judged by this much of it

_FEWEST_STEPS, _FEWEST_UNMARKED_STEPS, _MOST_PASSES = 3, 5, 16
_EVEN = 0.25  # by how much a period may differ from the one before it
_SAME_LEVEL = 0.9
_MOSTLY = 0.7  # of the iterations, for a site to belong to each of them
_SMALLEST_COVERAGE, _NEARLY_THE_BEST_COVERAGE, _SMALLEST_OWN_WORK = 0.5, 0.6, 0.4
_NOTABLE_WORK, _MANY_SITES = 0.05, 4
_MOST_PARTS, _MOST_LAYERS = 4, 130  # of one step
_FEWEST_DISTINCT_LAYERS = 3


@dataclass(frozen=True)
class Loop:
    """An iteration ends with each launch of `site` that no other follows within `pause` launches."""

    site: int
    pause: int
    members: Numbers  # for each site, whether it belongs to most iterations

    def closings(self, positions: Numbers) -> Numbers:
        """Returns those of the site's positions that end an iteration."""
        return np.asarray(positions[np.diff(positions, append=LARGEST) >= self.pause])


class _Rhythms(Rows, frozen=True):
    """A row for each site and pause that gives even periods."""

    sites: Numbers
    pauses: Numbers
    counts: Numbers
    firsts: Numbers
    lasts: Numbers


def find_loop(sequence: Numbers, traits: SiteTraits) -> Loop | None:
    """Returns None unless one loop holds at least half of the work. `sequence` has each launch's site."""
    if len(sequence) < _FEWEST_STEPS:
        return None
    before = np.concatenate(([0], np.cumsum(traits.weights[sequence])))
    rhythms = _Rhythms.joined(list(_rhythms(sequence, len(traits.weights))))
    if not len(rhythms) or before[-1] <= 0:
        return None
    inside = (before[rhythms.lasts] - before[rhythms.firsts]) / before[-1]
    coverage = np.minimum(1, inside * rhythms.counts / (rhythms.counts - 1))
    rhythms = rhythms[
        coverage >= max(_SMALLEST_COVERAGE, _NEARLY_THE_BEST_COVERAGE * coverage.max())
    ]
    judge = _Judge(sequence, traits)
    level = judge.optimizers_level(rhythms) or judge.step_level(list(_levels(rhythms)))
    return judge.loop_of(level) if level else None


def _rhythms(sequence: Numbers, site_count: int) -> Iterator[_Rhythms]:
    positions = np.argsort(sequence.astype(np.min_scalar_type(site_count)), kind="stable")
    sites = sequence[positions]
    distances = np.where(np.diff(sites, append=NONE) == 0, np.diff(positions, append=0), LARGEST)
    pause, earlier_counts = 1, np.zeros(site_count, np.int64)
    while len(sites):
        counts = np.bincount(sites, minlength=site_count)
        is_new = (counts != earlier_counts) & (counts >= _FEWEST_STEPS)
        if is_new.any():
            rows = np.flatnonzero(is_new[sites])
            yield _even_ones(sites[rows], positions[rows], counts, pause)
        pause, earlier_counts = 2 * pause, counts
        if not (kept := (distances >= pause) & (counts >= _FEWEST_STEPS)[sites]).all():
            sites, positions, distances = sites[kept], positions[kept], distances[kept]


def _even_ones(sites: Numbers, positions: Numbers, counts: Numbers, pause: int) -> _Rhythms:
    """Returns the sites for which at least half of the periods are as long as the one before."""
    periods = np.diff(positions)
    is_even = np.abs(np.diff(periods)) <= _EVEN * np.maximum(periods[1:], periods[:-1])
    evens = np.bincount(sites[2:][is_even & (sites[2:] == sites[:-2])], minlength=len(counts))
    chosen = np.flatnonzero((evens > 0) & (2 * evens >= counts - 2))
    firsts = np.searchsorted(sites, chosen)
    own = counts[chosen]
    return _Rhythms(
        chosen, np.full(len(chosen), pause), own, positions[firsts], positions[firsts + own - 1]
    )


def _levels(rhythms: _Rhythms) -> Iterator[_Rhythms]:
    """Yields the rhythms in groups that have about the same count, from the innermost loop outwards."""
    while len(rhythms):
        is_same = rhythms.counts >= np.floor(_SAME_LEVEL * rhythms.counts.max() + 0.5) - (
            rhythms.counts.max() >= _FEWEST_UNMARKED_STEPS
        )
        yield rhythms[is_same]
        rhythms = rhythms[~is_same]


class _Judge:
    """Chooses among the levels of loops in one sequence."""

    def __init__(self, sequence: Numbers, traits: SiteTraits) -> None:
        self._sequence = sequence
        self._traits = traits
        counts = np.bincount(sequence, minlength=len(traits.weights))
        self._shares = counts * traits.weights / (counts * traits.weights).sum()
        self._counts = np.where(
            counts > 0, np.bincount(traits.families, counts)[traits.families], 0
        )

    def optimizers_level(self, rhythms: _Rhythms) -> _Rhythms | None:
        """In training, a step is what one update of the weights takes, however many batches that is."""
        is_optimizer = self._traits.is_optimizer[self._sequence]
        updates = int((is_optimizer[:-1] & ~is_optimizer[1:]).sum()) + 1
        own = rhythms.counts[self._traits.is_optimizer[rhythms.sites] & (rhythms.counts <= updates)]
        if not len(own):
            return None
        most = own.max()
        level = rhythms[np.abs(rhythms.counts - most) <= 1]
        return level if self._holds_the_work(level) else None

    def step_level(self, levels: list[_Rhythms]) -> _Rhythms | None:
        step = None
        for level in filter(self._holds_the_work, levels):
            if step is None or self._is_only_a_part(step, level):
                step = level
        return step if step and self._is_the_programs(step) else None

    def loop_of(self, level: _Rhythms) -> Loop:
        """Takes the last site of the first iteration. A step rather ends with its update or its result."""
        traits = self._traits
        ends_steps = (traits.is_optimizer | traits.is_download)[level.sites]
        level = level[ends_steps] if ends_steps.any() else level
        counts = np.bincount(level.counts)
        usual = len(counts) - 1 - int(counts[::-1].argmax())
        # A sample of a long run begins and ends in the middle of a step.
        level = level[np.abs(level.counts - usual) <= (len(self._sequence) >= SAMPLED_LAUNCHES)]
        last = np.lexsort((level.pauses, traits.first_positions[level.sites]))[-1]
        members = np.zeros(len(traits.weights), bool)  # an upload before the loop repeats as often
        members[self._sequence[level.firsts[last] : level.lasts[last] + 1]] = True
        return Loop(int(level.sites[last]), int(level.pauses[last]), members & self._members(level))

    def _members(self, level: _Rhythms) -> Numbers:
        return np.asarray(self._counts >= _MOSTLY * _count(level))

    def _holds_the_work(self, level: _Rhythms) -> bool:
        return bool(self._shares[self._members(level)].sum() >= _SMALLEST_OWN_WORK)

    def _is_only_a_part(self, inner: _Rhythms, outer: _Rhythms) -> bool:
        """Returns whether the outer loop is the step, and the inner one its layers or its stages."""
        added = np.unique(outer.sites[~self._members(inner)[outer.sites]])
        is_notable = self._shares[added].sum() >= _NOTABLE_WORK
        parts = round(_count(inner) / _count(outer))
        if self._is_self_contained(inner):
            return bool(is_notable and parts <= _MOST_PARTS)
        return bool((is_notable or len(added) >= _MANY_SITES) and parts <= _MOST_LAYERS)

    def _is_self_contained(self, level: _Rhythms) -> bool:
        """Returns whether each iteration talks to the CPU, runs a whole model, or is a graph."""
        traits, members = self._traits, self._members(level)
        layers = np.unique(traits.layers[members & (traits.layers != NONE)])
        period = np.median((level.lasts - level.firsts) / (level.counts - 1))
        return bool(
            traits.is_transfer[members].any()
            or len(layers) >= _FEWEST_DISTINCT_LAYERS
            or (traits.is_graph[members].any() and period < 3)
        )

    def _is_the_programs(self, level: _Rhythms) -> bool:
        """Returns False for what may be the passes of one call into a library, such as a radix sort's."""
        if self._is_self_contained(level):
            return True
        kernels = self._members(level) & self._traits.is_kernel
        may_be_passes = self._traits.may_be_a_pass[kernels].all()
        return (
            _count(level) > _MOST_PASSES
            if may_be_passes
            else _count(level) >= _FEWEST_UNMARKED_STEPS
        )


def _count(level: _Rhythms) -> float:
    return float(np.median(level.counts))
