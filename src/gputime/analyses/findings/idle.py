"""Findings about the time in which the GPU had nothing to do."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from gputime.analyses import xla
from gputime.analyses.accounting import LAUNCH_OVERHEAD_NS
from gputime.analyses.findings.finding import Finding, Subject
from gputime.analyses.long_gaps import GapSum, LongGap
from gputime.analyses.source_lines import Place
from gputime.units import format_time

_MANY_LAUNCHES, _MANY_WAITS, _MANY_FREES, _RECURRING = 100, 20, 10, 5
_GAPS_SAMPLED = 50
_UNEVEN = 4  # times the mean, which then describes no gap

_Places = tuple[Place | None, Place | None]  # before a gap, and after it


def launch_bound(subject: Subject) -> Iterator[Finding]:
    gaps = subject.time.gaps.launching
    ns = gaps.ns - (LAUNCH_OVERHEAD_NS * gaps.count if subject.process.launches else 0)
    if gaps.count >= _MANY_LAUNCHES and subject.matters(ns):
        place, where = subject.whereabouts(gaps.ns_by_stack)
        yield Finding(
            "launch_bound",
            f"Launch-bound: the GPU waited for {gaps.count:,} launches{where}, "
            f"{format_time(ns / gaps.count)} each.",
            "Replay them as a CUDA graph, fuse kernels, or give each one more work.",
            ns,
            place,
            {"gaps": gaps.count, "idle_ns": gaps.ns},
        )


def needless_synchronisation(subject: Subject) -> Iterator[Finding]:
    gaps = subject.time.gaps.synchronising
    if gaps.count >= _MANY_WAITS and subject.matters(gaps.ns):
        place, where = subject.whereabouts(gaps.ns_by_stack)
        yield Finding(
            "needless_sync",
            f"The host synchronised {gaps.count:,} times{where}, each time just before more "
            "work, so the GPU ran dry.",
            "Synchronise once, after the loop. "
            "Copying a value from or to the GPU, as cudaMemcpy and .item() do, synchronises too.",
            gaps.ns,
            place,
            {"synchronisations": gaps.count, "idle_ns": gaps.ns},
        )


def allocation_in_loop(subject: Subject) -> Iterator[Finding]:
    calls, ns = subject.time.gaps.allocating, subject.time.gaps.allocating_ns
    if not subject.matters(ns):
        return
    # Only memory that is freed between pieces of GPU work, and taken again, could have been kept.
    (frees,) = subject.process.row(
        f"""
        SELECT count(*) FROM calls
        WHERE kind = 'allocate' AND NOT nested AND regexp_matches(name, 'Free|Release|Unregister')
          AND {xla.is_users_call(subject.process)}
          AND start_ns BETWEEN (SELECT min(start_ns) FROM gpu_work) AND (SELECT max(start_ns) FROM gpu_work)
        """
    )
    if frees - subject.runtime_chores() >= _MANY_FREES:
        place, where = subject.whereabouts(calls.ns_by_stack)
        yield Finding(
            "allocation_in_loop",
            f"The GPU stood idle while memory was allocated and freed {frees:,} times{where}.",
            "Allocate once and reuse it; for device memory, a pool does that (cudaMallocAsync).",
            ns,
            place,
            {"frees": frees, "idle_ns": ns},
        )


def idle_gaps(subject: Subject) -> Iterator[Finding]:
    if not (groups := _gaps_by_places(subject)):
        return
    (before, after), sums = max(groups.items(), key=lambda each: sum(one.ns for one in each[1]))
    count, ns = sum(each.gaps for each in sums), sum(each.ns for each in sums)
    if not subject.matters(ns):
        return

    gaps = [each.longest for each in sums]
    how_long = f"for {format_time(ns)}"
    if (longest_ns := max(gaps).ns) > _UNEVEN * ns / count:
        how_long = f"{count:,} times, for up to {format_time(longest_ns)},"
    elif count > 1:
        how_long = f"{count:,} times, {format_time(ns / count)} each,"
    inside = _range_around(subject, gaps)
    where = f" in range {inside[:40]!r}" if inside else ""
    if before and before == after:
        where += f", between launches at {before}"
    elif sides := [
        f"{side} {line}" for side, line in (("after", before), ("before", after)) if line
    ]:
        where += f", {' and '.join(sides)}"
    yield Finding(
        "idle_gaps",
        f"The GPU sat idle {how_long} while the host did other work{where}.",
        "Speed that work up, or overlap it with the GPU's."
        + (" If it is a data loader, add workers." if count >= _RECURRING else ""),
        ns,
        str(after or before) if after or before else inside,
        {
            "gaps": count,
            "range": inside,
            "line_before": str(before) if before else None,
            "line_after": str(after) if after else None,
            "longest_start_ns": max(gaps).start_ns,
        },
    )


def _gaps_by_places(subject: Subject) -> dict[_Places, list[GapSum]]:
    """A gap of the warm-up counts only if it comes back."""

    def places_of(gap: LongGap) -> _Places:
        place = partial(subject.sources.place, subject.number)
        return place(gap.stack_before), place(gap.stack_after)

    single = defaultdict(list)
    for gap in subject.time.gaps.long.singly():
        single[places_of(gap)].append(gap)
    groups = defaultdict(list)
    for places, gaps in single.items():
        warm = list(filter(subject.time.is_warm, gaps))
        longest_ns = max((gap.ns for gap in warm), default=0)
        # Without lines, the warm-up's gaps share a group with all others. They are far longer.
        kept = (
            [gap for gap in gaps if gap.ns <= 2 * longest_ns] if len(warm) >= _RECURRING else warm
        )
        groups[places] = [GapSum(1, gap.ns, gap) for gap in kept]
    for summed in subject.time.gaps.long.summed.values():
        groups[places_of(summed.longest)].append(summed)
    return groups


def _range_around(subject: Subject, gaps: list[LongGap]) -> str | None:
    """The tightest range that covers most of the longest gaps."""
    if not subject.process.has("ranges"):
        return None
    sample = ", ".join(f"({gap.start_ns}, {gap.end_ns})" for gap in sorted(gaps)[-_GAPS_SAMPLED:])
    rows = subject.process.rows(
        f"""
        WITH tightest AS (
            SELECT arg_min(name, end_ns - start_ns) AS name, closes - opens AS ns
            FROM (VALUES {sample}) AS gaps(opens, closes)
            JOIN ranges ON start_ns <= opens + (closes - opens) // 2 AND end_ns > opens + (closes - opens) // 2
            WHERE kind <> 'python' AND {xla.IS_USERS_RANGE_SQL}
              AND 2 * (least(end_ns, closes) - greatest(start_ns, opens)) >= closes - opens
            GROUP BY opens, closes)
        SELECT name FROM tightest GROUP BY name ORDER BY sum(ns) DESC, name LIMIT 1
        """
    )
    return str(rows[0][0]) if rows else None
