"""Decides whose steps a report is about, and holds their totals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gputime.analyses.origins.breakdown import Breakdown, Grouper
from gputime.analyses.origins.flops import FlopCount
from gputime.analyses.origins.totals import OriginTotal, origin_totals
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.analyses.time.accounting import DeviceTime, busiest
from gputime.analyses.totals.reducers import Tables
from gputime.errors import GputimeError
from gputime.model.run import ProcessModel
from gputime.model.steps import Steps


@dataclass(frozen=True)
class StepScope:
    process: ProcessSummary
    time: DeviceTime  # of its busiest GPU
    steps: Steps
    chosen: tuple[int, int] | None
    tables: Tables  # of the counted steps
    filtered: ProcessModel | None  # the same process with only the kernels that the user selected

    @cached_property
    def selected(self) -> Tables:
        return Tables.in_steps(self.filtered, self.steps) if self.filtered else self.tables

    @cached_property
    def operator_steps(self) -> Steps:
        """Returns the steps whose operators are known. Watching slows the CPU, but not the kernels."""
        watched = self.steps.wholly_watched(self.process.landmarks.time_in("watching"))
        return watched if watched.count else self.steps

    @cached_property
    def flops(self) -> FlopCount:
        return FlopCount(self.process.model, self._with_operators)

    def breakdown(self, aspect: str, unfold: bool, by_shape: bool = True) -> Breakdown:
        if aspect != "operator":
            return Grouper(self._totals, self.steps.count, unfold).by(aspect)
        steps, totals = self.operator_steps, self._totals
        if steps is not self.steps:
            tables = (
                Tables.in_steps(self.filtered, steps) if self.filtered else self._with_operators
            )
            totals = list(origin_totals(self.process.model, tables.work))
        return Grouper(totals, steps.count, unfold, by_shape).by(aspect, [self.flops])

    @cached_property
    def _totals(self) -> list[OriginTotal]:
        return list(origin_totals(self.process.model, self.selected.work))

    @cached_property
    def _with_operators(self) -> Tables:
        steps = self.operator_steps
        return self.tables if steps is self.steps else Tables.in_steps(self.process.model, steps)


def step_scope(
    timed: Summary, filtered: Summary | None, chosen: tuple[int, int] | None
) -> StepScope | None:
    """Returns the steps of the busiest GPU's process, or None if it has none.

    Steps that the user chose must exist.
    """
    time = busiest(each for each in timed.times if each.in_steps or not chosen)
    process = time and timed.processes[time.account.process]
    if not (time and time.in_steps and process and process.steps and process.in_steps):
        if chosen:
            raise _no_such_steps(timed)
        return None
    if chosen:
        numbers = np.flatnonzero(process.steps.counted)
        chosen = int(numbers[0]), int(numbers[-1])
    model = filtered.processes[time.account.process].model if filtered else None
    return StepScope(process, time, process.steps, chosen, process.in_steps, model)


def _no_such_steps(timed: Summary) -> GputimeError:
    if count := max(
        (len(each.steps) for each in timed.processes.values() if each.steps), default=0
    ):
        return GputimeError(
            f"The steps are numbered from 0 to {count - 1}.", "Choose one of those with --step."
        )
    return GputimeError(
        "No steps were found in this profile.", "Select by time instead, with --from and --until."
    )
