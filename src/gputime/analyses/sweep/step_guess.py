"""Guesses, while a slice is still in memory, which of its launches will turn out to begin steps."""

import numpy as np

from gputime.analyses.sweep.progress import Stretch
from gputime.model.arrays import no_numbers
from gputime.model.launch_order import LaunchOrder, Moments
from gputime.model.main_loop import SAMPLED_LAUNCHES, find_loop
from gputime.model.run import ProcessModel
from gputime.model.site_traits import SiteTraits
from gputime.model.step_ranges import likely_step_starts
from gputime.profile.columns import LARGEST, Numbers


class StepGuess:
    """A wrong guess costs only time: the slice is then read again."""

    def __init__(self, process: ProcessModel) -> None:
        self._process = process
        # The id of the loop's last site, and its pause.
        self._closing: tuple[int, int] | None = None
        self._slices = 0

    def mark(self, stretches: list[Stretch], moments: Moments) -> None:
        """Keeps the likely edges of the newest stretch, which is one slice with these launches."""
        marks, range_starts, positions = stretches[-1].slices[-1].marks, no_numbers(), no_numbers()
        known = moments.cpu_starts[moments.cpu_starts > -LARGEST]
        if len(known):
            range_starts = likely_step_starts(self._process, int(known[0]), int(known[-1]))
        if len(moments):
            self._slices += 1
            positions = self._openings(stretches)
            if not len(positions) or self._slices.bit_count() == 1:
                self._look_for_the_loop(stretches)
                positions = self._openings(stretches)
        marks.add(moments, positions, range_starts)

    def _openings(self, stretches: list[Stretch]) -> Numbers:
        if not self._closing:
            return no_numbers()
        (id, pause), order = self._closing, stretches[-1].totals.order
        positions = order.positions_of(order.sites.ids == id)
        return np.asarray(positions[np.diff(positions, append=LARGEST) >= pause // 2] + 1)

    def _look_for_the_loop(self, stretches: list[Stretch]) -> None:
        order = LaunchOrder.merged([each.totals.order for each in stretches])
        labels = {id: label for each in stretches for id, label in each.totals.work.labels.items()}
        loop = find_loop(
            order.between(len(order) - SAMPLED_LAUNCHES, len(order)),
            SiteTraits.of(order.sites, labels, self._process.origins),
        )
        self._closing = (int(order.sites.ids[loop.site]), loop.pause) if loop else None
