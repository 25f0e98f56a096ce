"""A comparison as the Python library gives it, with the gate that `--fail-above` uses."""

from dataclasses import dataclass

from gputime.analyses.diff import KernelChange, KernelTotal, compare
from gputime.errors import GputimeError
from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile
from gputime.reports.wording.capture import describe_problems


@dataclass(frozen=True)
class Compared:
    profile: str
    kernels: int
    estimated: int  # how many of the kernels have stand-in times
    total_ns: int
    problems: list[Problem]


@dataclass(frozen=True)
class Diff:
    old: Compared
    new: Compared
    change_ns: int
    change_percent: float | None  # None when the old profile has no kernel time
    kernels: list[KernelChange]

    def rose_above(self, percent: float) -> bool:
        """Returns whether the kernel time rose by more than that.

        Raises GputimeError instead of returning False if the new profile lacks times that could hide a rise.
        """
        old, new = self.old, self.new
        if self.change_ns > 0 if self.change_percent is None else self.change_percent > percent:
            return True
        lacks_kernels = new.kernels < old.kernels and (new.problems or not new.kernels)
        if lacks_kernels or any(each.id == "unknown_times" for each in new.problems):
            raise GputimeError(
                f"{new.profile} is incomplete and lacks some kernels' times, so it cannot pass.",
                f"See why with `gputime report {new.profile}`.",
            )
        return False


def diff(old: Profile, new: Profile) -> Diff:
    comparison = compare(old, new)
    before, after = _described(comparison.old), _described(comparison.new)
    change_ns = after.total_ns - before.total_ns
    percent = 100 * change_ns / before.total_ns if before.total_ns else None
    return Diff(before, after, change_ns, percent, comparison.kernels)


def _described(side: KernelTotal) -> Compared:
    return Compared(
        side.profile, side.kernels, side.estimated, side.total_ns, describe_problems(side.problems)
    )
