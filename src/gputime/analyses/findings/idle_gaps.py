"""Findings about the long gaps in which the GPU waited for the CPU, one for each cause."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import Subject
from gputime.analyses.host.causes import CAUSE_OF_CHORE, Cause, by_cause, doing, gil_holders
from gputime.analyses.host.data_loader import Loader, explain_loader
from gputime.analyses.host.hot_spots import HotSpot, hot_spot
from gputime.analyses.time.long_gaps import GapSum, LongGap
from gputime.frameworks import xla
from gputime.frameworks.framework import Chore
from gputime.model.groups import Span
from gputime.model.host_samples import SampledProcess, Samples
from gputime.model.intervals import Intervals
from gputime.model.source_lines import Place

_RECURRING, _GAPS_SAMPLED = 5, 50
_ENOUGH_SAMPLES = 4
_NOTABLE_PART, _MOSTLY_UNSEEN = 0.1, 1.5
_UNNAMED_CHORES = ("decoding", "torchvision")  # whose functions say more than these names
_OWN_CODE = (Cause.PYTHON, Cause.NATIVE)  # nobody can say how much faster that could be

_Places = tuple[Place | None, Place | None]  # before a gap, and after it


@dataclass(frozen=True, kw_only=True)
class IdleGaps(Flaw):
    gaps: int
    may_be_a_loader: bool  # the gaps recur, and there are no samples to say otherwise
    longest: LongGap
    range: str | None
    line_before: Place | None
    line_after: Place | None
    cause: Cause | None = None  # None if there are too few samples
    spot: HotSpot = field(default_factory=HotSpot)  # for the GIL, that of the thread which held it
    loader: Loader | None = None
    # The stacks of the copies that the cause makes itself, and their time, which is part of the stake.
    copy_stacks: frozenset[int] = frozenset()
    copy_ns: int = 0


def idle_gaps(subject: Subject) -> list[IdleGaps]:
    singles = _single_gaps_by_places(subject)
    summed = [
        (_places_of(subject, each), each) for each in subject.time.totals.gaps.long.summed.sums()
    ]
    gaps = sorted(
        (each.longest for own in singles.values() for each in own), key=lambda gap: gap.start_ns
    )
    found = None
    if subject.sampled and gaps:
        gaps = _without_compiling(subject, subject.sampled, gaps)
        found = _by_cause(subject, subject.sampled, gaps) if gaps else []
        starts = {gap.start_ns for gap in gaps}
        for places, own in singles.items():
            singles[places] = [each for each in own if each.longest.start_ns in starts]
    if found:
        return found
    # The gaps that are only summed are too short, or too many, to be matched with samples.
    groups = singles if found is None else defaultdict(list)
    for places, each in summed:
        groups[places].append(each)
    sums = max(groups.values(), key=lambda own: sum(each.ns for each in own), default=[])
    if not subject.matters(ns := sum(each.ns for each in sums)):
        return []
    return [_flaw(subject, [each.longest for each in sums], sum(each.gaps for each in sums), ns)]


def _by_cause(
    subject: Subject, process: SampledProcess, gaps: list[LongGap]
) -> list[IdleGaps] | None:
    """Divides the gaps' time among the causes, in proportion to their samples. None if those are too few."""
    each_gap = Intervals(*np.array([(gap.start_ns, gap.end_ns) for gap in gaps]).T)
    times = Intervals.union_of(each_gap.starts, each_gap.ends)
    every = process.launching_samples.during(times)
    if every.count < _ENOUGH_SAMPLES or 2 * every.total_ns < times.total:
        return None
    ns_for_each_sampled = sum(gap.ns for gap in gaps) / every.total_ns
    found = []
    for cause, samples in by_cause(process, times):
        ns = round(samples.total_ns * ns_for_each_sampled)
        if samples.count < _ENOUGH_SAMPLES:
            continue
        spot = _spot(process, cause, samples)
        copy_stacks, copy_ns = _own_copies(subject, cause, spot.line)
        if not subject.matters(ns + copy_ns):
            continue
        own, count = _gaps_with(samples, gaps, each_gap, ns)
        # Its own copies cut one occurrence into many gaps, with no kernel between them.
        if copy_stacks:
            count = len({gap.compute_before_ns for gap in own})
        flaw = _flaw(subject, own, count, ns + copy_ns)
        middle_ns = (flaw.longest.start_ns + flaw.longest.end_ns) // 2
        loader = (
            explain_loader(process, samples, subject.span, ns, middle_ns)
            if cause == Cause.DATA_LOADING
            else None
        )
        found.append(
            replace(
                flaw,
                cause=cause,
                spot=spot,
                loader=loader,
                copy_stacks=copy_stacks,
                copy_ns=copy_ns,
                step_after_fix_ns=None
                if cause in _OWN_CODE
                else subject.step_without(ns + copy_ns, at_least=0.9),
            )
        )
    return found


def _without_compiling(
    subject: Subject, process: SampledProcess, gaps: list[LongGap]
) -> list[LongGap]:
    """Leaves out the gaps that belong to a compilation, which has a finding of its own."""
    starts, ends = np.array([(gap.start_ns, gap.end_ns) for gap in gaps]).T
    compiling = doing(process, process.samples, Chore.COMPILING).union()
    is_compiling = 2 * compiling.time_in_each(Intervals(starts, ends)) >= ends - starts
    # XLA's compiling is already cut out of the gaps. What is left on either side prepares or loads it.
    is_compiling |= (
        subject.process.coverage.compiling.time_in_each(Intervals(starts - 1, ends + 1)) > 0
    )
    return [gap for gap, skipped in zip(gaps, is_compiling.tolist(), strict=True) if not skipped]


def _gaps_with(
    samples: Samples, gaps: list[LongGap], times: Intervals, ns: int
) -> tuple[list[LongGap], int]:
    """Returns the gaps of which these samples are a notable part, each with that part's time, and their number.

    The number is an estimate, since a gap that is shorter than the sampling period may have no sample.
    """
    own_ns = samples.union().time_in_each(times)
    rows = np.flatnonzero(
        (own_ns >= _NOTABLE_PART * (times.ends - times.starts)) | (own_ns == own_ns.max())
    )
    own = [gaps[row]._replace(ns=min(gaps[row].ns, int(own_ns[row]))) for row in rows]
    seen_ns = max(1, sum(gap.ns for gap in own))
    return own, round(len(own) * ns / seen_ns) if ns > _MOSTLY_UNSEEN * seen_ns else len(own)


def _spot(process: SampledProcess, cause: Cause, samples: Samples) -> HotSpot:
    if cause == Cause.GIL:
        return hot_spot(gil_holders(process, samples), process.stacks)
    calls: Counter[HotSpot] = Counter()
    for stack, ns in samples.ns_by_stack().items():
        call = process.stacks.chore(stack)
        if call and CAUSE_OF_CHORE.get(call.chore) == cause and call.name not in _UNNAMED_CHORES:
            calls[HotSpot(call.line, call.name)] += ns
    if 2 * calls.total() >= samples.total_ns:
        return calls.most_common(1)[0][0]
    return hot_spot(samples, process.stacks)


def _own_copies(subject: Subject, cause: Cause, line: Place | None) -> tuple[frozenset[int], int]:
    """Returns the stacks and the time of the copies that a cause makes, as a checkpoint does of the weights."""
    if cause != Cause.FILE_IO or not line:
        return frozenset(), 0
    copies = subject.work.where(lambda label: label.direction in ("HtoD", "DtoH")).groups
    stacks = frozenset(
        stack
        for stack in set(copies["stack"].tolist())
        if line in subject.sources.path(subject.number, stack)
    )
    copy_ns = min(copies.among("stack", stacks).total("ns"), subject.time.totals.times.copies)
    return stacks, copy_ns + subject.time.totals.gaps.short.among("stack", stacks).total("ns")


def _flaw(subject: Subject, gaps: list[LongGap], count: int, ns: int) -> IdleGaps:
    longest = max(gaps)
    before, after = _places_of(subject, GapSum(1, longest.ns, longest))
    return IdleGaps(
        gaps=count,
        may_be_a_loader=count >= _RECURRING and not subject.sampled,
        longest=longest,
        range=_range_around(subject, gaps),
        line_before=before,
        line_after=after,
        **subject.common_fields(ns, Span(longest.start_ns, longest.end_ns)),
    )


def _places_of(subject: Subject, gap: GapSum) -> _Places:
    place = partial(subject.sources.place, subject.number)
    return place(gap.longest.stack_before), place(gap.longest.stack_after)


def _single_gaps_by_places(subject: Subject) -> defaultdict[_Places, list[GapSum]]:
    """Groups the GPU's long idle gaps by the source lines before and after them.

    A gap in the warm-up counts only if gaps of a similar length recur at those lines later.
    """
    groups = defaultdict(list)
    for gap in subject.time.single_gaps:
        groups[_places_of(subject, gap)].append(gap)
    for places, gaps in groups.items():
        warm = [gap for gap in gaps if subject.time.is_warm(gap.longest)]
        longest_ns = max((gap.ns for gap in warm), default=0)
        # Without lines, the warm-up's gaps share a group with all others. They are far longer.
        groups[places] = (
            [gap for gap in gaps if gap.ns <= 2 * longest_ns] if len(warm) >= _RECURRING else warm
        )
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
