"""Findings about the time in which the GPU had nothing to do."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import Subject
from gputime.analyses.time.accounting import LAUNCH_OVERHEAD_NS
from gputime.analyses.time.gaps import GapCause
from gputime.analyses.time.long_gaps import GapSum, LongGap
from gputime.frameworks import xla
from gputime.model.groups import Span
from gputime.model.source_lines import Place
from gputime.profile.database import literals

_MANY_LAUNCHES, _MANY_WAITS, _MANY_FREES, _RECURRING = 100, 20, 10, 5
_GAPS_SAMPLED = 50

_Places = tuple[Place | None, Place | None]  # before a gap, and after it


@dataclass(frozen=True, kw_only=True)
class LaunchBound(Flaw):
    gaps: int
    idle_ns: int  # which includes what the profiler added


@dataclass(frozen=True, kw_only=True)
class NeedlessSync(Flaw):
    synchronisations: int


@dataclass(frozen=True, kw_only=True)
class AllocationInLoop(Flaw):
    frees: int


@dataclass(frozen=True, kw_only=True)
class IdleGaps(Flaw):
    gaps: int
    is_recurring: bool
    longest: LongGap
    range: str | None
    line_before: Place | None
    line_after: Place | None


def launch_bound(subject: Subject) -> LaunchBound | None:
    gaps = subject.time.totals.gaps.blamed_on(GapCause.LAUNCHING)
    count, idle_ns = gaps.total("count"), gaps.total("ns")
    ns = idle_ns - (LAUNCH_OVERHEAD_NS * count if subject.profile.invocations else 0)
    if count < _MANY_LAUNCHES or not subject.matters(ns):
        return None
    return LaunchBound(gaps=count, idle_ns=idle_ns, **subject.blame(ns, gaps))


def needless_sync(subject: Subject) -> NeedlessSync | None:
    gaps = subject.time.totals.gaps.blamed_on(GapCause.SYNCHRONISING)
    if gaps.total("count") < _MANY_WAITS or not subject.matters(gaps.total("ns")):
        return None
    return NeedlessSync(
        synchronisations=gaps.total("count"), **subject.blame(gaps.total("ns"), gaps)
    )


def allocation_in_loop(subject: Subject) -> AllocationInLoop | None:
    ns, process = subject.time.totals.times.idle_allocating, subject.process
    if not subject.matters(ns):
        return None
    names = {
        label.name
        for label in subject.calls.labels.values()
        if label.kind == "allocate" and re.search("Free|Release|Unregister", label.name)
    } - ({xla.OWN_FREE} if process.runs_xla else set())
    if subject.calls.where(lambda label: label.name in names).total("count") < _MANY_FREES:
        return None
    # Only memory that is freed between pieces of GPU work, and taken again, could have been kept.
    frees = subject.count_on_cpu(
        "calls",
        f"""name IN ({literals(names)}) AND NOT nested
            AND start_ns BETWEEN (SELECT min(start_ns) FROM gpu_work) AND (SELECT max(start_ns) FROM gpu_work)""",
    )
    if frees - subject.runtime_chores() < _MANY_FREES:
        return None
    return AllocationInLoop(frees=frees, **subject.blame(ns, subject.time.totals.allocating))


def idle_gaps(subject: Subject) -> IdleGaps | None:
    if not (groups := _gaps_by_places(subject)):
        return None
    (before, after), sums = max(groups.items(), key=lambda each: sum(one.ns for one in each[1]))
    count, ns = sum(each.gaps for each in sums), sum(each.ns for each in sums)
    if not subject.matters(ns):
        return None
    gaps = [each.longest for each in sums]
    longest = max(gaps)
    return IdleGaps(
        gaps=count,
        is_recurring=count >= _RECURRING,
        longest=longest,
        range=_range_around(subject, gaps),
        line_before=before,
        line_after=after,
        **subject.common_fields(ns, Span(longest.start_ns, longest.end_ns)),
    )


def _gaps_by_places(subject: Subject) -> dict[_Places, list[GapSum]]:
    """Groups the GPU's long idle gaps by the source lines before and after them.

    A gap in the warm-up counts only if gaps of a similar length recur at those lines later.
    """
    place = partial(subject.sources.place, subject.number)

    def places_of(gap: GapSum) -> _Places:
        return place(gap.longest.stack_before), place(gap.longest.stack_after)

    single = defaultdict(list)
    for gap in subject.time.single_gaps:
        single[places_of(gap)].append(gap)
    groups = defaultdict(list)
    for places, gaps in single.items():
        warm = [gap for gap in gaps if subject.time.is_warm(gap.longest)]
        longest_ns = max((gap.ns for gap in warm), default=0)
        # Without lines, the warm-up's gaps share a group with all others. They are far longer.
        groups[places] = (
            [gap for gap in gaps if gap.ns <= 2 * longest_ns] if len(warm) >= _RECURRING else warm
        )
    for summed in subject.time.totals.gaps.long.summed.sums():
        groups[places_of(summed)].append(summed)
    return groups


def _range_around(subject: Subject, gaps: list[LongGap]) -> str | None:
    """Returns the name of the range in which the longest gaps mostly lie, or None.

    Each gap counts, by its length, for the shortest range that covers at least half of it.
    """
    if not subject.profile.has("ranges"):
        return None
    sample = ", ".join(f"({gap.start_ns}, {gap.end_ns})" for gap in sorted(gaps)[-_GAPS_SAMPLED:])
    rows = subject.profile.rows(
        f"""
        WITH tightest AS (
            SELECT first(name ORDER BY end_ns - start_ns, name) AS name, closes - opens AS ns
            FROM (VALUES {sample}) AS gaps(opens, closes)
            JOIN ranges ON start_ns <= opens + (closes - opens) // 2 AND end_ns > opens + (closes - opens) // 2
            WHERE kind <> 'python' AND domain IS DISTINCT FROM '{xla.RANGE_DOMAIN}'
              AND 2 * (least(end_ns, closes) - greatest(start_ns, opens)) >= closes - opens
            GROUP BY opens, closes)
        SELECT name FROM tightest GROUP BY name ORDER BY sum(ns) DESC, name LIMIT 1
        """
    )
    return str(rows[0][0]) if rows else None
