"""What each rank is reduced to. Totals merge in any order to the same result."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from gputime.analyses.host.hot_spots import hot_spot
from gputime.analyses.ranks.hangs import Standing, standing_of
from gputime.analyses.ranks.waiting import Arrivals, RankCollectives, collectives_of
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.analyses.time.accounting import DeviceTime
from gputime.model.groups import Groups
from gputime.model.host_samples import sampled_process
from gputime.model.intervals import Intervals
from gputime.model.stand_ins import with_stand_ins
from gputime.recording.job import rank_count


@dataclass(frozen=True)
class RankTime:
    rank: int
    host: str | None
    parts: dict[str, int]  # as in the accounting, of its busiest GPU
    hidden_communication_ns: int  # behind its kernels; parts["communication"] is the rest
    cpu_function: str | None = None  # in which most of its GPU's long idle gaps went


@dataclass(frozen=True)
class AcrossRanks:
    """Sums of one name's total time on each rank, from which its spread follows."""

    ranks: int
    calls: int
    total_ns: int
    squares: int
    least: tuple[int, int]  # the time, and its rank
    most: tuple[int, int]

    def merged(self, other: Self) -> "AcrossRanks":
        return AcrossRanks(
            self.ranks + other.ranks, self.calls + other.calls, self.total_ns + other.total_ns,
            self.squares + other.squares, min(self.least, other.least), max(self.most, other.most),
        )  # fmt: skip


@dataclass
class JobTotals:
    times: list[RankTime] = field(default_factory=list)
    kernels: dict[str, AcrossRanks] = field(default_factory=dict)
    ranges: dict[str, AcrossRanks] = field(default_factory=dict)
    present: set[int] = field(default_factory=set)
    ended_early: set[int] = field(default_factory=set)
    with_counters: set[int] = field(default_factory=set)
    expected: int = 0
    arrivals: dict[int, Arrivals] = field(default_factory=dict)  # by communicator
    collectives: dict[int, RankCollectives] = field(default_factory=dict)  # by rank
    standings: list[Standing] = field(default_factory=list)

    def add(self, other: Self) -> None:
        self.times += other.times
        for own, theirs in ((self.kernels, other.kernels), (self.ranges, other.ranges)):
            own.update(
                {
                    name: own[name].merged(each) if name in own else each
                    for name, each in theirs.items()
                }
            )
        for communicator, arrivals in other.arrivals.items():
            earlier = self.arrivals.get(communicator)
            self.arrivals[communicator] = earlier.merged(arrivals) if earlier else arrivals
        self.collectives |= other.collectives
        self.standings += other.standings
        self.present |= other.present
        self.ended_early |= other.ended_early
        self.with_counters |= other.with_counters
        self.expected = max(self.expected, other.expected)


def total_ranks(summary: Summary) -> JobTotals:
    """Returns the times, kernels and ranges of each rank in the summary.

    Only processes that used a GPU add to them, since a data loader's workers have the same rank as
    their parent.
    """
    totals = JobTotals()
    totals.expected = max(
        (each.ranks or 0 for each in summary.model.profile.invocations), default=0
    )
    for process in summary.processes.values():
        profile = process.model.profile
        own = profile.only_process
        if (rank := own.state.rank) is None:
            continue
        totals.add(JobTotals(present={rank}, expected=rank_count(own.state.variables) or 0))
        if profile.has("collective_calls"):
            arrivals, collectives = collectives_of(profile, rank)
            standings = list(filter(None, [standing_of(process, rank)]))
            totals.add(
                JobTotals(arrivals=arrivals, collectives={rank: collectives}, standings=standings)
            )
        if not profile.has("gpu_work"):
            continue
        busiest = max(process.times, key=lambda each: each.totals.times.kernels)
        totals.add(
            JobTotals(
                [
                    RankTime(
                        rank,
                        own.state.host,
                        busiest.account.parts,
                        busiest.totals.times.hidden_communication,
                        _cpu_function(process, busiest),
                    )
                ],
                _of_one_rank(rank, _kernels(process)),
                _of_one_rank(rank, _ranges(process)),
                ended_early=set() if own.state.ended or own.was_running else {rank},
                with_counters={rank} if profile.has("metrics") else set(),
            )
        )
    return totals


def total_gpus(summary: Summary) -> JobTotals:
    """Treats the GPUs as ranks, by their numbers. Processes that share a GPU cannot be compared so."""
    totals = JobTotals()
    working = [each for each in summary.processes.values() if len(each.work.groups)]
    devices = [time.device for each in working for time in each.times]
    for process in working if len(set(devices)) == len(devices) else ():
        for time in process.times:
            kernels = _timed_kernels(process, process.work.groups.among("device", [time.device]))
            own = RankTime(
                time.device, None, time.account.parts, time.totals.times.hidden_communication,
                _cpu_function(process, time),
            )  # fmt: skip
            totals.add(JobTotals([own], _of_one_rank(time.device, kernels), present={time.device}))
    return totals


def _cpu_function(process: ProcessSummary, time: DeviceTime) -> str | None:
    if not (sampled := sampled_process(process.model.profile, process.model.number)):
        return None
    gaps = (time.in_steps or time).totals.gaps.long.single
    spot = hot_spot(
        sampled.launching_samples.during(Intervals.union_of(gaps.starts, gaps.ends)), sampled.stacks
    )
    function = spot.function or (spot.line.function if spot.line else None)
    return (
        " at ".join(str(each) for each in (function != "<module>" and function, spot.line) if each)
        or None
    )


def _kernels(process: ProcessSummary) -> Iterable[tuple[str, int, int]]:
    profile = process.model.profile
    if profile.has("metrics"):
        timed = f"{with_stand_ins(profile)} WHERE end_ns >= start_ns"
        return profile.rows(
            f"SELECT name, count(*), sum(end_ns - start_ns) FROM {timed} GROUP BY name"
        )
    return _timed_kernels(process, process.work.groups)


def _timed_kernels(process: ProcessSummary, groups: Groups) -> Iterable[tuple[str, int, int]]:
    labels = process.work.labels
    return (
        (labels[id].name, count, ns)
        for id, count, ns in groups.by("label").rows("label", "timed", "ns")
        if count and labels[id].kind == "kernel"
    )


def _ranges(process: ProcessSummary) -> Iterable[tuple[str, int, int]]:
    labels = process.ranges.labels
    return (
        (labels[id].name, count, ns)
        for id, count, ns in process.ranges.ended.rows("label", "count", "ns")
        if labels[id].kind not in (None, "mark", "python")
    )


def _of_one_rank(rank: int, rows: Iterable[tuple[str, int, int]]) -> dict[str, AcrossRanks]:
    calls: Counter[str] = Counter()
    total_ns: Counter[str] = Counter()
    for name, count, ns in rows:
        calls[name] += count
        total_ns[name] += ns
    return {
        name: AcrossRanks(1, calls[name], ns, ns * ns, (ns, rank), (ns, rank))
        for name, ns in total_ns.items()
    }
