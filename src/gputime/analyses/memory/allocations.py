"""How much memory each process held, what held it at the peak, and what was never freed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.frameworks import xla
from gputime.frameworks.known import framework_of
from gputime.model.source_lines import Place
from gputime.profile.columns import LARGEST

# Pinned and managed memory belong to no one device.
_SPACE = """CASE WHEN memory = 'pinned' THEN 'pinned' WHEN memory LIKE '%managed' THEN 'managed'
                 ELSE 'device' END"""
# The allocations, each with its `space` and an end. A device's reset frees them all.
# One whose free was not seen may have gone between two windows, so it counts only in its own.
HELD = f"""
    SELECT process, {_SPACE} AS space, CASE WHEN space = 'device' THEN device END AS gpu, start_ns,
           least(end_ns, reset_ns, if(is_freed, NULL, closed_ns), {LARGEST}) AS end_ns,
           memory, address, bytes, correlation, pool_bytes
    FROM allocations ASOF LEFT JOIN (
        SELECT process AS resetter, end_ns AS reset_ns FROM calls
        WHERE name = 'cudaDeviceReset' AND process IN (
            SELECT process FROM memory_events WHERE name = 'allocate'
            GROUP BY process HAVING count(DISTINCT device) = 1)
    ) ON process = resetter AND start_ns < reset_ns
    ASOF LEFT JOIN (
        SELECT process AS recorder, coalesce(start_ns, {-LARGEST}) AS opened,
               if(end_ns < max(coalesce(end_ns, {LARGEST})) OVER (PARTITION BY process), end_ns, NULL) AS closed_ns
        FROM windows
    ) ON process = recorder AND start_ns >= opened
    LEFT JOIN (
        SELECT DISTINCT process, address, start_ns AS end_ns, true AS is_freed FROM memory_events
        WHERE name <> 'allocate' AND process IN (SELECT process FROM windows)
    ) USING (process, address, end_ns)
    WHERE start_ns NOT NULL AND bytes NOT NULL"""
_USE_OF_HELD = f"""
    SELECT process, space, gpu, time_ns,
           sum(sum(bytes)) OVER (PARTITION BY process, space, gpu ORDER BY time_ns) AS bytes
    FROM (SELECT process, space, gpu, start_ns AS time_ns, bytes FROM held
          UNION ALL SELECT process, space, gpu, end_ns, -bytes FROM held WHERE end_ns < {LARGEST})
    GROUP BY process, space, gpu, time_ns"""
# For a profile of one process.
USE_OVER_TIME = (
    f"WITH held AS MATERIALIZED ({HELD}) SELECT * EXCLUDE (process) FROM ({_USE_OF_HELD})"
)


@dataclass(frozen=True)
class Holder:
    """The allocations of one line, or of one kind of call where there are no lines."""

    name: str
    file: str | None
    line: int | None
    allocations: int
    bytes: int


@dataclass(frozen=True)
class MemoryUse:
    process: int
    memory: str  # device, pinned or managed
    device: int | None
    allocations: int
    peak_bytes: int
    peak_ns: int
    pool_peak_bytes: int | None  # what its stream-ordered pool reserved
    at_peak: list[Holder]
    never_freed_bytes: int | None  # None where a free may have been missed, or a cache holds it
    never_freed: list[Holder]
    cached_by: str | None


def memory_use(summary: Summary) -> list[MemoryUse]:
    if not summary.model.profile.has("allocations"):
        return []
    rows = summary.model.profile.rows(
        f"""
        WITH held AS MATERIALIZED ({HELD}), peaks AS (
            SELECT process, space, gpu, max(bytes) AS peak_bytes, arg_max(time_ns, (bytes, -time_ns)) AS peak_ns
            FROM ({_USE_OF_HELD}) GROUP BY ALL
        ), callers AS (
            SELECT process, correlation, any_value(name) AS name, any_value(stack) AS stack
            FROM calls WHERE kind = 'allocate' AND NOT nested GROUP BY ALL
        )
        SELECT held.process, held.space, held.gpu, peak_bytes, peak_ns,
               CASE WHEN memory LIKE 'static%' THEN '(static variables)' ELSE name END, stack,
               start_ns <= peak_ns AND peak_ns < end_ns, end_ns = {LARGEST} AND memory NOT LIKE 'static%',
               count(*), sum(bytes), max(pool_bytes)
        FROM held
        JOIN peaks ON held.process = peaks.process AND held.space = peaks.space
                  AND held.gpu IS NOT DISTINCT FROM peaks.gpu
        LEFT JOIN callers ON held.process = callers.process AND held.correlation = callers.correlation
        GROUP BY ALL ORDER BY ALL
        """
    )
    return [
        _use(summary.processes[number], space, gpu, peak_bytes, peak_ns, [row[5:] for row in own])
        for (number, space, gpu, peak_bytes, peak_ns), own in groupby(rows, lambda row: row[:5])
    ]


def holder_name(place: Place | None, call: str | None) -> str:
    return str(place) if place else call or "(unknown call)"


def _use(
    process: ProcessSummary,
    space: str,
    gpu: int | None,
    peak_bytes: int,
    peak_ns: int,
    rows: list[Any],
) -> MemoryUse:
    model, profile = process.model, process.model.profile
    cache = model.state.notes.get("memory_cache") or _cache_by_records(process)
    is_whole = model.state.ended and not (
        profile.is_windowed or profile.conditions.get("allocations")
    )
    knows_leaks = is_whole and not (
        cache or "full_at_ns" in model.state.notes or profile.manifest.problems
    )
    at_peak, never_freed = [], []
    for call, stack, is_at_peak, is_left, count, size, _ in rows:
        place = model.run.sources.place(model.number, stack)
        holder = Holder(
            holder_name(place, call),
            place.file if place else None,
            place.line if place else None,
            count,
            size,
        )
        at_peak += [holder] if is_at_peak else []
        never_freed += [holder] if is_left and knows_leaks else []
    return MemoryUse(
        process=model.number,
        memory=space,
        device=gpu,
        allocations=sum(count for *_, count, _, _ in rows),
        peak_bytes=peak_bytes,
        peak_ns=peak_ns,
        pool_peak_bytes=max(filter(None, (pool_bytes for *_, pool_bytes in rows)), default=None),
        at_peak=added_up(at_peak),
        never_freed_bytes=sum(each.bytes for each in never_freed) if knows_leaks else None,
        never_freed=added_up(never_freed),
        cached_by=cache,
    )


def _cache_by_records(process: ProcessSummary) -> str | None:
    # JAX starts CUDA before it loads the library by which the collector would know it.
    if process.runs_xla:
        return xla.NAME
    if process.model.profile.invocations:  # the collector would have said
        return None
    return framework_of(label.name for label in process.work.labels.values())


def added_up(holders: Iterable[Holder]) -> list[Holder]:
    sizes: Counter[tuple[str, str | None, int | None]] = Counter()
    counts: Counter[tuple[str, str | None, int | None]] = Counter()
    for each in holders:
        sizes[each.name, each.file, each.line] += each.bytes
        counts[each.name, each.file, each.line] += each.allocations
    return [Holder(*key, counts[key], size) for key, size in sizes.most_common()]
