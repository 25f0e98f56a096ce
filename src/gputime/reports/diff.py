"""A comparison as the Python library gives it, with the gates that `--fail-above` uses."""

import signal
from collections.abc import Iterator
from dataclasses import dataclass, field

from gputime.analyses.diff.kernels import KernelChange, KernelTotal, compare
from gputime.analyses.diff.memory import MemoryChange
from gputime.analyses.diff.parts import PartChange
from gputime.analyses.diff.run import Run
from gputime.analyses.diff.step import StepChange
from gputime.analyses.diff.story import tell_story
from gputime.analyses.diff.work import WorkChange
from gputime.errors import GputimeError
from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile
from gputime.reports.wording.capture import describe_problems
from gputime.reports.wording.findings.finding import Finding, describe_flaw

_STOPPED_ON_PURPOSE = {
    code for each in (signal.SIGINT, signal.SIGTERM) for code in (-each, 128 + each)
}
_NOTABLE_GROWTH = 0.03  # of the old step


@dataclass(frozen=True)
class Compared:
    profile: str
    kernels: int
    estimated: int  # how many of the kernels have stand-in times
    total_ns: int
    problems: list[Problem]
    status: int | None = None  # the program's exit status, or minus the signal
    has_ended: bool = True


@dataclass(frozen=True)
class FindingChange:
    status: str  # came, went or grew
    id: str
    cause: str | None
    place: str | None
    message: str


@dataclass(frozen=True)
class Diff:
    """`parts` and `work` are for one step if `step` is not None. The rest is for the whole run."""

    old: Compared
    new: Compared
    change_ns: int
    change_percent: float | None  # None when the old profile has no kernel time
    kernels: list[KernelChange]
    step: StepChange | None = None
    memory: MemoryChange | None = None
    by: str = "kind"
    parts: list[PartChange] = field(default_factory=list)
    work: list[WorkChange] = field(default_factory=list)
    findings: list[FindingChange] = field(default_factory=list)
    why_null: dict[str, str] = field(default_factory=dict)

    def rose_above(self, percent: float, of: str = "kernels") -> bool:
        """Returns whether the total time of the `kernels`, the `step` or the peak `memory` rose by more than that.

        Raises GputimeError if the new run crashed or has nothing to compare, or lacks times that could hide a rise.
        """
        old, new = self.old, self.new
        if of not in ("kernels", "step", "memory"):
            raise GputimeError(f"There is no gate on {of!r}.", "Choose kernels, step or memory.")
        if not new.has_ended:
            raise self._refusal("does not show the end of its program")
        if new.status and not (new.status == old.status and new.status in _STOPPED_ON_PURPOSE):
            ending = (
                f"was killed by signal {-new.status}"
                if new.status < 0
                else f"exited with status {new.status}"
            )
            raise self._refusal(f"is of a program that {ending}")
        if of == "step" and self.step:
            return self.step.change_percent > percent and (
                percent < 0 or self.step.change_ns > self.step.margin_ns
            )
        if of == "memory" and self.memory:
            return self.memory.change_percent > percent
        if of != "kernels":
            raise GputimeError(
                f"The gate on the {of} has nothing to compare. {self.why_null[of]}",
                "Gate on something else.",
            )
        if self.change_ns > 0 if self.change_percent is None else self.change_percent > percent:
            return True
        if not new.kernels:
            raise self._refusal("has no kernels")
        if (new.kernels < old.kernels and new.problems) or any(
            each.id == "unknown_times" for each in new.problems
        ):
            raise self._refusal("is incomplete and lacks some kernels' times")
        return False

    def _refusal(self, what: str) -> GputimeError:
        name = self.new.profile
        return GputimeError(
            f"{name} {what}, so it cannot pass.", f"See why with `gputime report {name}`."
        )


def diff(old: Profile, new: Profile, by: str | None = None) -> Diff:
    comparison, runs = compare(old, new), (Run(old), Run(new))
    before, after = _described(comparison.old, runs[0]), _described(comparison.new, runs[1])
    change_ns, story = after.total_ns - before.total_ns, tell_story(*runs, by)
    why_null = {}
    if story.has_other_steps:
        why_null["step"] = (
            "One run does the same work in far fewer steps, so a step is not the same thing in both."
        )
    elif not story.step:
        why_null["step"] = f"No steps were found in {_lacking([bool(each.step) for each in runs])}."
    if not story.memory:
        has_memory = [any(use.memory == "device" for use in each.analysis.memory) for each in runs]
        why_null["memory"] = f"No allocations on the GPU were recorded in {_lacking(has_memory)}."
    return Diff(
        before,
        after,
        change_ns,
        100 * change_ns / before.total_ns if before.total_ns else None,
        comparison.kernels,
        story.step,
        story.memory,
        story.by,
        story.parts,
        story.work,
        list(_finding_changes(*runs, story.step)),
        why_null,
    )


def _lacking(has: list[bool]) -> str:
    return "the new run" if has[0] else "the old run" if has[1] else "either run"


def _described(side: KernelTotal, run: Run) -> Compared:
    return Compared(
        side.profile,
        side.kernels,
        side.estimated,
        side.total_ns,
        describe_problems(side.problems),
        run.analysis.run.status,
        has_ended=all(each.end_ns is not None for each in run.profile.invocations),
    )


def _finding_changes(old: Run, new: Run, step: StepChange | None) -> Iterator[FindingChange]:
    before, after = (
        {(each.id, each.cause): each for each in map(describe_flaw, run.analysis.flaws)}
        for run in (old, new)
    )

    def change(status: str, finding: Finding) -> FindingChange:
        return FindingChange(status, finding.id, finding.cause, finding.place, finding.message)

    def in_a_step(finding: Finding) -> float:
        return (finding.at_stake_ns or 0) / finding.steps if finding.steps else 0

    for key, finding in after.items():
        if key not in before:
            yield change("came", finding)
        elif step and min(step.change_ns, in_a_step(finding) - in_a_step(before[key])) > max(
            step.margin_ns, _NOTABLE_GROWTH * step.old.mean_ns
        ):
            yield change("grew", finding)
    yield from (change("went", finding) for key, finding in before.items() if key not in after)
