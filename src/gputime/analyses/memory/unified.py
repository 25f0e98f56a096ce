"""What managed memory cost: its migrations and faults, by kernel and by allocation."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gputime.analyses.memory.allocations import HELD, holder_name
from gputime.analyses.sweep.summary import Summary
from gputime.model.groups import Groups, Span
from gputime.model.intervals import Intervals
from gputime.model.source_lines import SourceMap
from gputime.profile.columns import Numbers
from gputime.profile.profile import Profile

_KERNEL_KEY = "(hash(name) >> 1)::BIGINT"
_MIGRATIONS = "(FROM copies WHERE cause NOT NULL AND end_ns NOT NULL)"
# A prefetch that the user asked for may run beside a kernel without holding it up.
_STALLS = f"""(
    SELECT process, device, start_ns, end_ns, 0 AS groups, bytes FROM {_MIGRATIONS} WHERE cause <> 'user'
    UNION ALL
    SELECT process, device, start_ns, end_ns, 1, 0 FROM page_faults
    WHERE name = 'GPU page fault' AND end_ns NOT NULL)"""


@dataclass(frozen=True)
class Migrations:
    direction: str | None
    cause: str
    count: int
    bytes: int | None
    min_bytes: int | None
    max_bytes: int | None
    total_ns: int


@dataclass(frozen=True)
class Faults:
    name: str  # a GPU's come in groups, and `count` counts those
    count: int
    faults: int | None
    total_ns: int | None


@dataclass(frozen=True)
class StalledKernel:
    name: str
    launches: int  # that were stalled
    kernel_ns: int
    stalled_ns: int  # part of `kernel_ns`
    fault_groups: int | None
    bytes: int


@dataclass(frozen=True)
class ManagedAllocations:
    name: str
    allocations: int
    bytes: int
    to_device_bytes: int
    to_host_bytes: int
    gpu_fault_groups: int | None
    cpu_faults: int | None
    thrashing: int | None


@dataclass(frozen=True)
class UnifiedMemory:
    migrations: list[Migrations]
    faults: list[Faults]  # a kind that was not recorded has no row
    stalled_ns: int
    kernels: list[StalledKernel]
    allocations: list[ManagedAllocations]


@dataclass(frozen=True)
class Stalls:
    kernels: list[StalledKernel]
    stalled_ns: int  # during which any kernel was stalled
    most_stalled_launches: dict[str, Span]  # by kernel name


def unified_memory(summary: Summary) -> UnifiedMemory | None:
    if not summary.uses_unified_memory:
        return None
    profile = summary.model.profile
    migrations = profile.rows(
        f"""
        SELECT direction, cause, count(*), sum(bytes), min(bytes), max(bytes), sum(end_ns - start_ns) AS ns
        FROM {_MIGRATIONS} GROUP BY ALL ORDER BY direction DESC, ns DESC, cause
        """
    )
    faults = profile.rows(
        """
        SELECT name, count(*), sum(faults), nullif(sum(end_ns - start_ns), 0) AS ns FROM page_faults
        WHERE name NOT NULL GROUP BY ALL ORDER BY ns DESC, name
        """
    )
    stalls = stalled_kernels(profile)
    kernels, allocations = stalls.kernels, managed_allocations(profile, summary.model.sources)
    if not _counts_faults(profile):
        kernels = [replace(each, fault_groups=None) for each in kernels]
        allocations = [
            replace(each, gpu_fault_groups=None, cpu_faults=None, thrashing=None)
            for each in allocations
        ]
    moves = [Migrations(*row) for row in migrations]
    return UnifiedMemory(
        moves, [Faults(*row) for row in faults], stalls.stalled_ns, kernels, allocations
    )


def _counts_faults(profile: Profile) -> bool:
    refused = any("page_faults_error" in each.state.notes for each in profile.processes.values())
    return profile.has("page_faults") or (bool(profile.invocations) and not refused)


def stalled_kernels(profile: Profile) -> Stalls:
    """Returns the kernels that page faults stalled, the longest stalled first.

    A fault does not name its kernel. If several kernels are running, the fault's count and bytes go
    to the one that started last.
    """
    totals: defaultdict[int, Numbers] = defaultdict(lambda: np.zeros(5, np.int64))
    worst: dict[int, tuple[int, int, int]] = {}
    stalled_ns = 0
    for stalls, kernels in _by_device(profile):
        spans = Intervals.union_of(stalls["start_ns"], stalls["end_ns"])
        running = Intervals(kernels["start_ns"], kernels["end_ns"])
        stalled_ns += spans.time_in(Intervals.union_of(running.starts, running.ends))
        latest = np.searchsorted(running.starts, stalls["start_ns"], "right") - 1
        inside = (latest >= 0) & (stalls["start_ns"] < running.ends[latest])
        own_ns = spans.time_in_each(running)
        columns = [np.ones_like(own_ns), running.ends - running.starts, own_ns]
        for name in ("groups", "bytes"):
            columns.append(np.zeros_like(own_ns))
            np.add.at(columns[-1], latest[inside], stalls[name][inside])
        rows = np.flatnonzero(own_ns > 0)
        groups = Groups.of(
            {"key": kernels["key"][rows]},
            {str(place): each[rows] for place, each in enumerate(columns)},
        )
        for key, *figures in groups.rows("key", *groups.sums):
            totals[key] += figures
            own = rows[kernels["key"][rows] == key]
            row = own[own_ns[own].argmax()]
            launch = int(own_ns[row]), int(running.starts[row]), int(running.ends[row])
            worst[key] = max(launch, worst.get(key, launch))
    names = (
        dict(profile.rows(f"SELECT DISTINCT {_KERNEL_KEY}, name FROM kernels")) if totals else {}
    )
    stalled = (StalledKernel(names[key], *each.tolist()) for key, each in totals.items())
    return Stalls(
        sorted(stalled, key=lambda each: (-each.stalled_ns, each.name)),
        stalled_ns,
        {names[key]: Span(*span) for key, (_, *span) in worst.items()},
    )


def _by_device(profile: Profile) -> Iterator[tuple[dict[str, Numbers], dict[str, Numbers]]]:
    spans = profile.rows(
        f"SELECT process, device, min(start_ns), max(end_ns) FROM {_STALLS} WHERE device NOT NULL GROUP BY ALL"
    )
    for process, device, first_ns, last_ns in spans:
        own, here = profile.of_processes([process]), f"device = {device}"
        kernels = own.arrays(
            f"""
            SELECT {_KERNEL_KEY} AS key, start_ns, end_ns FROM kernels
            WHERE {here} AND end_ns > {first_ns} AND start_ns < {last_ns} ORDER BY start_ns
            """
        )
        if len(kernels["key"]):
            stalls = f"SELECT start_ns, end_ns, groups, coalesce(bytes, 0) AS bytes FROM {_STALLS} WHERE {here}"
            yield own.arrays(stalls), kernels


def managed_allocations(profile: Profile, sources: SourceMap) -> list[ManagedAllocations]:
    """Returns the migrations and faults by the line that allocated the memory, if the source has allocations."""
    totals: defaultdict[str, Numbers] = defaultdict(lambda: np.zeros(7, np.int64))
    for number, process in profile.each_process():
        if not process.has("allocations"):
            continue
        rows = process.rows(
            f"""
            WITH managed AS MATERIALIZED (SELECT row_number() OVER () AS id, * FROM ({HELD}) WHERE space = 'managed'),
            events AS (
                SELECT start_ns, address, direction AS name, bytes AS amount FROM {_MIGRATIONS}
                UNION ALL SELECT start_ns, address, name, 1 FROM page_faults
            ), places AS (
                SELECT DISTINCT address FROM managed
            ), owned AS (
                -- A page can begin before the allocation that is in it.
                SELECT id, name, amount FROM (
                    SELECT events.*, places.address AS base FROM events
                    ASOF JOIN places ON events.address + 4095 >= places.address
                ) AS events
                ASOF JOIN managed ON base = managed.address AND events.start_ns >= managed.start_ns
                WHERE events.address < base + bytes AND events.start_ns <= end_ns
            ), sums AS (
                SELECT id, sum(amount) FILTER (name IN ('HtoD', 'DtoD')) AS up,
                       sum(amount) FILTER (name = 'DtoH') AS down,
                       count(*) FILTER (name = 'GPU page fault') AS on_gpu,
                       count(*) FILTER (name = 'CPU page fault') AS on_cpu,
                       count(*) FILTER (name = 'thrashing') AS thrashing
                FROM owned GROUP BY id
            )
            SELECT name, stack, count(*), sum(bytes), coalesce(sum(up), 0), coalesce(sum(down), 0),
                   sum(on_gpu), sum(on_cpu), sum(thrashing)
            FROM managed JOIN sums USING (id)
            LEFT JOIN (SELECT correlation, name, stack FROM calls WHERE NOT nested) USING (correlation)
            GROUP BY ALL
            """
        )
        for call, stack, *figures in rows:
            totals[holder_name(sources.place(number, stack), call)] += figures
    found = (ManagedAllocations(name, *each.tolist()) for name, each in totals.items())
    return sorted(found, key=lambda each: -each.to_device_bytes - each.to_host_bytes)
