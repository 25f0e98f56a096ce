"""The cross-rank report: spreads, the straggler, communication, and who is missing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from math import isqrt
from statistics import median

from gputime.analyses.ranks.hangs import Hang, find_hang
from gputime.analyses.ranks.totals import AcrossRanks, JobTotals, RankTime
from gputime.analyses.ranks.waiting import Blame, Waiting, assign_blame
from gputime.model.kernel_kinds import is_communication

_BUSY = ("kernels", "copies")
_OWN = (*_BUSY, "idle_in_cuda_calls", "idle_on_host", "idle")  # all but waiting for the others
_SMALLEST_SHARE, _SMALLEST_NS, _DEVIATIONS = 0.03, 1_000_000, 6
_MUCH_WAITING = 0.1  # of the run
_MOST_MISSING = 100_000


@dataclass(frozen=True)
class Spread:
    """How one name's total time varies over the ranks that have it."""

    name: str
    ranks: int
    calls: int
    mean_ns: int
    stddev_ns: int
    min_ns: int
    min_rank: int
    max_ns: int
    max_rank: int


@dataclass(frozen=True)
class Straggler:
    rank: int
    host: str | None
    extra_ns: int  # beyond the median of the other ranks
    cause: str  # the part of the accounting that grew most
    name: str | None  # the kernel or range that shows it
    function: str | None = None  # that its CPU ran, if its GPU was idle for longer


@dataclass(frozen=True)
class Ranks:
    count: int
    missing: list[int]
    ended_early: list[int]
    with_counters: list[int]  # measuring holds them up, so no straggler is sought
    straggler: Straggler | None
    hidden_communication_ns: int
    exposed_communication_ns: int
    times: list[RankTime]
    kernels: list[Spread]
    ranges: list[Spread]
    waiting: Waiting | None = None  # None if no collectives could be matched across their ranks
    is_straggler_changing: bool = False  # the ranks wait much, but not for the same one
    hang: Hang | None = None


def compare_ranks(totals: JobTotals) -> Ranks | None:
    if len(totals.present) < 2:
        return None
    times = sorted(totals.times, key=lambda each: (each.rank, sorted(each.parts.items())))
    kernels, ranges = _spreads(totals.kernels), _spreads(totals.ranges)
    absent = (rank for rank in range(totals.expected) if rank not in totals.present)
    whole = [each for each in times if each.rank not in totals.ended_early]
    is_comparable = len(whole) > 1 and not totals.with_counters
    blame = assign_blame(totals.arrivals, totals.collectives) if not totals.with_counters else None
    straggler = None
    if blame and _covers_most(blame.waiting, totals):
        straggler = _latest_to_arrive(blame, times, kernels, ranges)
    elif is_comparable:
        straggler = _straggler(whole, kernels, ranges)
    run_ns = median(map(_time_in(*_OWN, "communication"), times)) if times else 0
    return Ranks(
        count=len(totals.present),
        missing=list(islice(absent, _MOST_MISSING)),
        ended_early=sorted(totals.ended_early),
        with_counters=sorted(totals.with_counters),
        straggler=straggler,
        hidden_communication_ns=sum(each.hidden_communication_ns for each in times),
        exposed_communication_ns=sum(each.parts["communication"] for each in times),
        times=times,
        kernels=kernels,
        ranges=ranges,
        waiting=blame.waiting if blame else None,
        is_straggler_changing=bool(
            blame and not straggler and blame.waiting.waiting_ns >= _MUCH_WAITING * run_ns
        ),
        hang=find_hang(totals.standings),
    )


def _covers_most(waiting: Waiting, totals: JobTotals) -> bool:
    """Collectives in graphs and those of other libraries are not matched. A few others say little then."""
    all_ns = [
        each.parts["communication"] + each.hidden_communication_ns - own.point_to_point_ns
        for each in totals.times
        if (own := totals.collectives.get(each.rank))
    ]
    return 2 * (waiting.waiting_ns + waiting.transfer_ns) * len(all_ns) >= sum(all_ns)


def _spreads(by_name: Mapping[str, AcrossRanks]) -> list[Spread]:
    spreads = [
        Spread(
            name, each.ranks, each.calls, each.total_ns // each.ranks,
            isqrt(each.ranks * each.squares - each.total_ns**2) // each.ranks, *each.least, *each.most,
        )
        for name, each in by_name.items()
    ]  # fmt: skip
    return sorted(spreads, key=lambda each: (each.mean_ns - each.max_ns, -each.mean_ns, each.name))


def _straggler(
    times: list[RankTime], kernels: list[Spread], ranges: list[Spread]
) -> Straggler | None:
    """Returns the rank that the others wait for, or None if no rank stands out.

    Ranks that work in step take equally long, so the straggler is the one with the most time
    outside communication kernels. If the others wait on the CPU instead, it is the one whose GPU is
    busy longest.
    """
    for own_parts in (_OWN, _BUSY):
        worst = max(times, key=_time_in(*own_parts))
        others = [each for each in times if each is not worst]

        def extra(*parts: str, worst: RankTime = worst, others: list[RankTime] = others) -> float:
            return _time_in(*parts)(worst) - median(map(_time_in(*parts), others))

        usual = median(map(_time_in(*own_parts), others))
        scatter = median(abs(_time_in(*own_parts)(each) - usual) for each in others)
        run_ns = _time_in(*_OWN, "communication")(worst)
        if extra(*own_parts) < max(_SMALLEST_NS, _SMALLEST_SHARE * run_ns, _DEVIATIONS * scatter):
            continue
        return _explained(worst, others, round(extra(*own_parts)), own_parts, kernels, ranges)
    return None


def _latest_to_arrive(
    blame: Blame, times: list[RankTime], kernels: list[Spread], ranges: list[Spread]
) -> Straggler | None:
    """Only ranks that share a communicator are compared, so the stages of a pipeline may differ."""
    by_rank = {each.rank: each for each in times}
    rank, delay_ns = max(blame.own_delay_ns.items(), key=lambda each: each[1])
    peers = [by_rank[each] for each in sorted(blame.peers[rank]) if each in by_rank]
    if rank not in by_rank or not peers:
        return None
    if delay_ns < max(
        _SMALLEST_NS, _SMALLEST_SHARE * _time_in(*_OWN, "communication")(by_rank[rank])
    ):
        return None
    return _explained(by_rank[rank], peers, round(delay_ns), _OWN, kernels, ranges)


def _explained(
    worst: RankTime,
    others: list[RankTime],
    extra_ns: int,
    parts: tuple[str, ...],
    kernels: list[Spread],
    ranges: list[Spread],
) -> Straggler:
    extra = {part: _time_in(part)(worst) - median(map(_time_in(part), others)) for part in parts}
    cause = max(parts, key=extra.__getitem__)
    name = _culprit({"kernels": kernels, "copies": []}.get(cause, ranges), worst.rank, extra[cause])
    return Straggler(
        worst.rank,
        worst.host,
        extra_ns,
        cause,
        name,
        None if cause in _BUSY else worst.cpu_function,
    )


def _time_in(*parts: str) -> Callable[[RankTime], int]:
    return lambda time: sum(time.parts.get(part, 0) for part in parts)


def _culprit(spreads: list[Spread], rank: int, extra_ns: float) -> str | None:
    """Returns the kernel or range that explains at least half of the rank's extra time, or None.

    If several do, it returns the name of the one with the least time, which is the most specific.
    """

    def excess(each: Spread) -> float:
        return each.max_ns - (each.mean_ns * each.ranks - each.max_ns) / max(1, each.ranks - 1)

    own = (each for each in spreads if each.max_rank == rank and not is_communication(each.name))
    enough = [each for each in own if 2 * excess(each) >= extra_ns]
    return min(enough, key=lambda each: each.max_ns).name if enough else None
