"""Compares the step times of two runs, and says how large a change could be noise."""

from dataclasses import dataclass
from math import ceil, hypot, sqrt

import numpy as np

from gputime.analyses.diff.run import Run, StepSide

_STANDARD_ERRORS = 3
_QUARTILES_APART = 1.349  # in standard deviations of a normal distribution
_OTHER_UNIT, _SAME_WORK = 3, 1.25


@dataclass(frozen=True)
class StepChange:
    old: StepSide
    new: StepSide
    change_ns: int
    change_percent: float
    margin_ns: int  # a smaller change could come from the spread between steps


def are_other_units(old: Run, new: Run) -> bool:
    """A loop of launches that became a graph does the same work in far fewer, longer steps."""
    if not (old.step and new.step):
        return False
    fewer, more = sorted((old.step.steps, new.step.steps))
    least, most = sorted(sum(each.pieces for each in side.in_steps) for side in (old, new))
    return more >= _OTHER_UNIT * fewer and most <= _SAME_WORK * least


def step_change(old: Run, new: Run) -> StepChange | None:
    """Stalls that recur are part of the step and not noise, so the spread is that of the middle half.

    A single slow step may be chance, or fall just inside one run and outside the other. So the
    margin also allows for one.
    """
    if not (old.scope and new.scope and old.step and new.step and old.step.mean_ns):
        return None
    times = [each.steps.durations[each.steps.counted] for each in (old.scope, new.scope)]
    errors = (
        np.ptp(np.percentile(each, [25, 75])) / _QUARTILES_APART / sqrt(len(each)) for each in times
    )
    margin_ns = _STANDARD_ERRORS * hypot(*errors) + max(
        (each.max() - each.mean()) / max(1, len(each) - 1) for each in times
    )
    change_ns = new.step.mean_ns - old.step.mean_ns
    return StepChange(
        old.step, new.step, change_ns, 100 * change_ns / old.step.mean_ns, ceil(margin_ns)
    )
