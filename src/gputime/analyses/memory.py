"""How much memory each process held, what held it at the peak, and what was never freed."""

from collections import Counter
from dataclasses import dataclass

from gputime.analyses.source_lines import Place, SourceMap
from gputime.analyses.windows import WINDOWS_SQL
from gputime.analyses.xla import runs_xla
from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile

# Pinned and managed memory belong to no one device.
_SPACE = """CASE WHEN memory = 'pinned' THEN 'pinned' WHEN memory LIKE '%managed' THEN 'managed'
                 ELSE 'device' END"""
# The allocations of one process, each with its `space` and an end. A device's reset frees them all.
# One whose free was not seen may have gone between two windows, so it counts only in its own.
HELD = f"""
    SELECT {_SPACE} AS space, CASE WHEN space = 'device' THEN device END AS gpu, start_ns,
           least(end_ns, reset_ns, if(is_freed, NULL, closed_ns), {LARGEST}) AS end_ns,
           memory, address, bytes, correlation, pool_bytes
    FROM allocations ASOF LEFT JOIN (
        SELECT end_ns AS reset_ns FROM calls
        WHERE name = 'cudaDeviceReset' AND (SELECT count(DISTINCT device) FROM allocations) = 1
    ) ON start_ns < reset_ns
    ASOF LEFT JOIN (
        SELECT opened, if(closed < max(closed) OVER (), closed, NULL) AS closed_ns FROM {WINDOWS_SQL}
    ) ON start_ns >= opened
    LEFT JOIN (
        SELECT DISTINCT address, start_ns AS end_ns, true AS is_freed FROM memory_events
        WHERE name <> 'allocate' AND EXISTS (FROM windows)
    ) USING (address, end_ns)
    WHERE start_ns NOT NULL AND bytes NOT NULL"""
USE_OVER_TIME = f"""
    WITH held AS ({HELD}), changes AS (
        SELECT space, gpu, start_ns AS time_ns, bytes FROM held
        UNION ALL SELECT space, gpu, end_ns, -bytes FROM held WHERE end_ns < {LARGEST}
    )
    SELECT space, gpu, time_ns, sum(sum(bytes)) OVER (PARTITION BY space, gpu ORDER BY time_ns) AS bytes
    FROM changes GROUP BY space, gpu, time_ns"""
_CACHING_KERNELS = {"PyTorch": r"\bat::", "JAX": r"_fusion(_\w+)?$", "CuPy": "^cupy_"}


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


def memory_use(profile: Profile, sources: SourceMap) -> list[MemoryUse]:
    return [
        use
        for number, process in profile.each_process()
        if process.has("allocations")
        for use in _of_process(number, process, sources)
    ]


def holder_name(place: Place | None, call: str | None) -> str:
    return str(place) if place else call or "(unknown call)"


def _of_process(number: int, process: Profile, sources: SourceMap) -> list[MemoryUse]:
    rows = process.rows(
        f"""
        WITH peaks AS (
            SELECT space, gpu, max(bytes) AS peak_bytes, first(time_ns ORDER BY bytes DESC, time_ns) AS peak_ns
            FROM ({USE_OVER_TIME}) GROUP BY ALL
        ), callers AS (
            SELECT correlation, any_value(name) AS name, any_value(stack) AS stack
            FROM calls WHERE kind = 'allocate' AND NOT nested GROUP BY correlation
        )
        SELECT held.space, held.gpu, peak_bytes, peak_ns,
               CASE WHEN memory LIKE 'static%' THEN '(static variables)' ELSE name END, stack,
               start_ns <= peak_ns AND peak_ns < end_ns, end_ns = {LARGEST} AND memory NOT LIKE 'static%',
               count(*), sum(bytes), max(pool_bytes)
        FROM ({HELD}) AS held
        JOIN peaks ON held.space = peaks.space AND held.gpu IS NOT DISTINCT FROM peaks.gpu
        LEFT JOIN callers USING (correlation)
        GROUP BY ALL ORDER BY ALL
        """
    )
    state = process.only_process.state
    cache = state.notes.get("memory_cache") or _cache_by_records(process)
    is_whole = state.ended and not (process.is_windowed or process.conditions.get("allocations"))
    knows_leaks = is_whole and not (
        cache or "full_at_ns" in state.notes or process.manifest.problems
    )

    uses = []
    for peak in dict.fromkeys(row[:4] for row in rows):
        space, gpu, peak_bytes, peak_ns = peak
        at_peak, never_freed = _Tally(), _Tally()
        own = [row[4:] for row in rows if row[:4] == peak]
        for call, stack, is_at_peak, is_left, count, size, _ in own:
            place = sources.place(number, stack)
            if is_at_peak:
                at_peak.add(place, call, count, size)
            if is_left and knows_leaks:
                never_freed.add(place, call, count, size)
        uses.append(
            MemoryUse(
                process=number,
                memory=space,
                device=gpu,
                allocations=sum(row[4] for row in own),
                peak_bytes=peak_bytes,
                peak_ns=peak_ns,
                pool_peak_bytes=max(filter(None, (row[6] for row in own)), default=None),
                at_peak=at_peak.holders(),
                never_freed_bytes=never_freed.bytes.total() if knows_leaks else None,
                never_freed=never_freed.holders(),
                cached_by=cache,
            )
        )
    return uses


def _cache_by_records(process: Profile) -> str | None:
    # JAX starts CUDA before it loads the library by which the collector would know it.
    if runs_xla(process):
        return "XLA"
    if process.launches:  # the collector would have said
        return None
    tests = (
        f"WHEN regexp_matches(name, '{each}') THEN '{name}'"
        for name, each in _CACHING_KERNELS.items()
    )
    (cache,) = process.row(
        f"SELECT max(CASE {' '.join(tests)} END) FROM (SELECT DISTINCT name FROM kernels)"
    )
    return str(cache) if cache else None


class _Tally:
    def __init__(self) -> None:
        self.bytes: Counter[tuple[str, str | None, int | None]] = Counter()
        self._counts: Counter[tuple[str, str | None, int | None]] = Counter()

    def add(self, place: Place | None, call: str | None, count: int, size: int) -> None:
        key = holder_name(place, call), place.file if place else None, place.line if place else None
        self.bytes[key] += size
        self._counts[key] += count

    def holders(self) -> list[Holder]:
        return [Holder(*key, self._counts[key], size) for key, size in self.bytes.most_common()]
