"""One side of a comparison: its report, its steps, and its GPU time by origin."""

from dataclasses import dataclass
from functools import cached_property

from gputime.analyses.origins.totals import OriginTotal, origin_totals
from gputime.analyses.report import Analysis, ReportOptions, analyse
from gputime.analyses.steps.scope import step_scope
from gputime.analyses.sweep.process_sweep import EVERYTHING
from gputime.analyses.sweep.summary import summarise
from gputime.profile.profile import Profile


@dataclass(frozen=True)
class StepSide:
    steps: int
    mean_ns: int
    stddev_ns: int


class Run:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.analysis: Analysis = analyse(profile, ReportOptions(compares_ranks=False))
        self._summary = summarise(profile, EVERYTHING)
        self.scope = step_scope(self._summary, None, None) if self.analysis.step else None

    @cached_property
    def in_steps(self) -> list[OriginTotal]:
        assert self.scope
        return list(origin_totals(self.scope.process.model, self.scope.tables.work))

    @cached_property
    def in_all(self) -> list[OriginTotal]:
        processes = self._summary.processes.values()
        return [total for each in processes for total in origin_totals(each.model, each.work)]

    @property
    def step(self) -> StepSide | None:
        steady = self.scope and self.scope.time.account.steady_state
        return (
            StepSide(steady.steady_steps, steady.mean_step_ns, steady.stddev_step_ns)
            if steady
            else None
        )
