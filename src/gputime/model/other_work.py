"""Finds the steps that also hold work of another phase, such as an evaluation or a prefill."""

from collections.abc import Mapping

import numpy as np

from gputime.model.arrays import no_numbers
from gputime.model.labels import WorkLabel
from gputime.model.launch_order import LaunchOrder
from gputime.model.run import ProcessModel
from gputime.model.site_traits import SiteTraits
from gputime.model.source_lines import DEEPEST
from gputime.profile.columns import Numbers
from gputime.symbols.spelling import bare_name

_FEWEST_STEPS = 5  # with fewer, no site is rare
_SAMPLES, _STEPS_A_SAMPLE, _LONGEST_SAMPLE = 4, 50, 500_000
_RARE = 1 / 3  # of the steps
_MANY, _SOME = 0.2, 0.05  # of a step's launches
_FEWEST_LAUNCHES = 3
_MUCH_LONGER = 2


class OtherWork:
    """A step is set apart by many kernels from rare places, or by some rare kernels that double its time.

    Copies never count. So a step that writes a checkpoint stays among the others, as a slow one.
    """

    def __init__(
        self, order: LaunchOrder, traits: SiteTraits, positions: Numbers, durations: Numbers
    ) -> None:
        """`positions` has the position of each step's first launch."""
        self._order = order
        self._positions = positions
        self.steps, self.has_more_launches = no_numbers(), np.empty(0, bool)
        if len(positions) < _FEWEST_STEPS:
            return
        site_shares, family_shares = self._shares_of_steps(traits.families)
        self._is_rare = traits.is_kernel & (site_shares < _RARE)
        self._is_usual = site_shares >= _RARE
        launches = np.diff(positions)
        rare, strange = (
            np.diff(np.searchsorted(order.positions_of(sites), positions))
            for sites in (self._is_rare, traits.is_kernel & (family_shares < _RARE))
        )
        is_long = durations[:-1] >= _MUCH_LONGER * np.median(durations[:-1])
        self.steps = np.flatnonzero(
            (strange >= np.maximum(_MANY * launches, _FEWEST_LAUNCHES))
            | ((rare >= np.maximum(_SOME * launches, _FEWEST_LAUNCHES)) & is_long)
        )
        self.has_more_launches = launches[self.steps] > (1 + _MANY) * np.median(launches)

    def name(
        self, process: ProcessModel, labels: Mapping[int, WorkLabel], is_chosen: Numbers
    ) -> str | None:
        """Returns the function in which the other work of the last chosen step leaves the usual path.

        Without stacks, it returns that work's main kernel.
        """
        if not len(chosen := np.flatnonzero(is_chosen)):
            return None
        sites, (first, last) = self._order.sites, self._positions[chosen[-1] : chosen[-1] + 2]
        own = self._order.between(first, min(last, first + _LONGEST_SAMPLE))
        ns = np.bincount(own, minlength=len(sites)) * sites.ns / np.maximum(1, sites.launches)
        site = int(np.where(self._is_rare, ns, -1).argmax())
        frames = process.run.sources.frames.of(process.number)

        def functions(stack: int | None) -> list[str]:
            found: list[str] = []
            while stack is not None and (frame := frames.get(stack)) and len(found) < DEEPEST:
                found.append(frame.function or "" if frame.file else "")
                stack = frame.parent
            return found[::-1]

        usual = {
            each
            for stack in set(sites.stacks[self._is_usual].tolist())
            for each in functions(stack)
        }
        # A decorator's inner function says less than the function that it wraps.
        new = (
            each
            for each in functions(int(sites.stacks[site]))
            if each not in usual and "<" not in each
        )
        return next(filter(None, new), None) or bare_name(labels[int(sites.labels[site])].name)

    def _shares_of_steps(self, families: Numbers) -> tuple[Numbers, Numbers]:
        """Returns, for each site, the share of the steps that launch it, and that launch its family."""
        whole = len(self._positions) - 1
        spread = np.linspace(0, whole, _SAMPLES + 1).astype(np.int64)
        with_site, with_family = np.zeros(len(families)), np.zeros(families.max() + 1)
        sampled = 0
        for first, limit in zip(spread[:-1].tolist(), spread[1:].tolist(), strict=True):
            edges = self._positions[first : min(limit, first + _STEPS_A_SAMPLE) + 1]
            edges = np.minimum(edges, edges[0] + _LONGEST_SAMPLE)
            sequence = self._order.between(int(edges[0]), int(edges[-1]))
            for step in np.split(sequence, edges[1:-1] - edges[0]):
                with_site[step] += 1  # once, however often a site repeats
                with_family[families[step]] += 1
                sampled += bool(len(step))
        return with_site / max(1, sampled), with_family[families] / max(1, sampled)
