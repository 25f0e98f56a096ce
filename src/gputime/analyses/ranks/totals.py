"""What each rank is reduced to. Totals merge in any order to the same result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from gputime.analyses.accounting import DeviceTime
from gputime.analyses.launches import RANGE_NAME
from gputime.analyses.untimed import with_stand_ins
from gputime.profile.profile import Profile
from gputime.recording.job import rank_count

_SPANS = "(FROM ranges WHERE kind NOT IN ('mark', 'python'))"


@dataclass(frozen=True)
class RankTime:
    rank: int
    host: str | None
    parts: dict[str, int]  # as in the accounting, of its busiest GPU
    hidden_communication_ns: int  # behind its kernels; parts["communication"] is the rest


@dataclass(frozen=True)
class Tally:
    """Of one name's total time on each rank."""

    ranks: int
    calls: int
    total_ns: int
    squares: int
    least: tuple[int, int]  # the time, and its rank
    most: tuple[int, int]

    def merged(self, other: Self) -> "Tally":
        return Tally(
            self.ranks + other.ranks, self.calls + other.calls, self.total_ns + other.total_ns,
            self.squares + other.squares, min(self.least, other.least), max(self.most, other.most),
        )  # fmt: skip


@dataclass
class JobTotals:
    times: list[RankTime] = field(default_factory=list)
    kernels: dict[str, Tally] = field(default_factory=dict)
    ranges: dict[str, Tally] = field(default_factory=dict)
    present: set[int] = field(default_factory=set)
    ended_early: set[int] = field(default_factory=set)
    with_counters: set[int] = field(default_factory=set)
    expected: int = 0

    def add(self, other: Self) -> None:
        self.times += other.times
        for own, theirs in ((self.kernels, other.kernels), (self.ranges, other.ranges)):
            own.update(
                {
                    name: own[name].merged(each) if name in own else each
                    for name, each in theirs.items()
                }
            )
        self.present |= other.present
        self.ended_early |= other.ended_early
        self.with_counters |= other.with_counters
        self.expected = max(self.expected, other.expected)


def total_ranks(profile: Profile, times: Sequence[DeviceTime]) -> JobTotals:
    """Only processes that used a GPU stand for their rank; a data loader's workers share its number."""
    totals = JobTotals()
    totals.expected = max((each.ranks or 0 for each in profile.launches), default=0)
    by_process: dict[int, list[DeviceTime]] = {}
    for time in times:
        by_process.setdefault(time.account.process, []).append(time)
    for number, process in profile.each_process():
        own = process.only_process
        if (rank := own.state.rank) is None:
            continue
        totals.add(JobTotals(present={rank}, expected=rank_count(own.state.variables) or 0))
        if not process.has("gpu_work") or number not in by_process:
            continue
        busiest = max(by_process[number], key=lambda each: each.account.parts["kernels"])
        parts = busiest.account.parts
        has_counters = process.has("metrics")
        kernels = with_stand_ins(process) if has_counters else "kernels"
        totals.add(
            JobTotals(
                [RankTime(rank, own.state.host, parts, busiest.hidden_communication_ns)],
                _tallies(process, rank, "name", kernels) if process.has("kernels") else {},
                _tallies(process, rank, RANGE_NAME, _SPANS) if process.has("ranges") else {},
                ended_early=set() if own.state.ended or own.was_running else {rank},
                with_counters={rank} if has_counters else set(),
            )
        )
    return totals


def _tallies(process: Profile, rank: int, name: str, source: str) -> dict[str, Tally]:
    rows = process.rows(
        f"SELECT {name}, count(*), sum(end_ns - start_ns) FROM {source} WHERE end_ns >= start_ns GROUP BY 1"
    )
    return {
        title: Tally(1, calls, ns, ns * ns, (ns, rank), (ns, rank)) for title, calls, ns in rows
    }
