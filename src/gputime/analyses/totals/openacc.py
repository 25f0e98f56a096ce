"""OpenACC's regions by source line, with the GPU work that each led to."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from gputime.model.source_lines import Place, SourceMap
from gputime.profile.profile import Profile

# The data that a compute region moves by itself belongs to that region.
_REGIONS = """
    SELECT *, CASE name WHEN 'compute_construct' THEN 'compute' WHEN 'update' THEN 'update' ELSE 'data' END AS kind
    FROM openacc
    WHERE name IN ('compute_construct', 'update', 'enter_data', 'exit_data') AND end_ns NOT NULL
    QUALIFY coalesce(end_ns > max(end_ns) OVER (
        PARTITION BY thread ORDER BY start_ns, end_ns DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true)"""
_SITE = "kind, regions.file, regions.line, regions.function, regions.stack"
_SPREAD = "count(*), sum({0}), min({0}), max({0})"


@dataclass(frozen=True)
class Times:
    count: int = 0
    total_ns: int = 0
    min_ns: int | None = None
    max_ns: int | None = None

    def __add__(self, other: "Times") -> "Times":
        edges = [
            each
            for times in (self, other)
            for each in (times.min_ns, times.max_ns)
            if each is not None
        ]
        return Times(
            self.count + other.count,
            self.total_ns + other.total_ns,
            min(edges, default=None),
            max(edges, default=None),
        )


@dataclass(frozen=True)
class ShapeLaunches:
    kernel: str
    grid: str | None
    block: str | None
    times: Times


@dataclass(frozen=True)
class Transfers:
    bytes: int
    times: Times


@dataclass(frozen=True)
class Region:
    name: str
    kind: str  # compute, data or update
    file: str | None
    line: int | None
    function: str | None
    reached: int  # a data region's entry and exit are once
    elapsed: Times  # on the host
    device_ns: int | None  # of its kernels and transfers; None where GPU work is not tied to calls
    launches: list[ShapeLaunches]
    uploads: Transfers | None
    downloads: Transfers | None


class _RegionSums:
    def __init__(self) -> None:
        self.elapsed: defaultdict[str, Times] = defaultdict(Times)
        self.kernels: defaultdict[tuple[Any, ...], Times] = defaultdict(Times)
        self.copies: defaultdict[str, Times] = defaultdict(Times)
        self.bytes: defaultdict[str, int] = defaultdict(int)


def openacc_regions(profile: Profile, sources: SourceMap) -> list[Region]:
    by_site: defaultdict[tuple[str, Place | None], _RegionSums] = defaultdict(_RegionSums)
    for number, process in profile.each_process():
        if process.has("openacc"):
            _add_process(by_site, number, process, sources)
    is_linked = profile.has("calls") and profile.has("gpu_work")
    regions = (_region(*key, sums, is_linked) for key, sums in by_site.items())
    return sorted(
        regions, key=lambda each: (-max(each.elapsed.total_ns, each.device_ns or 0), each.name)
    )


def event_place(
    sources: SourceMap,
    process: int,
    file: str | None,
    line: int | None,
    function: str | None,
    stack: int | None,
) -> Place | None:
    if file:
        return Place(file, line, function)
    return None if stack is None else sources.call_site(process, stack)


def _add_process(
    by_site: defaultdict[tuple[str, Place | None], _RegionSums],
    number: int,
    process: Profile,
    sources: SourceMap,
) -> None:
    def by_region(sql: str) -> list[tuple[_RegionSums, list[Any]]]:
        return [
            (by_site[kind, event_place(sources, number, file, line, function, stack)], rest)
            for kind, file, line, function, stack, *rest in process.rows(
                f"WITH regions AS ({_REGIONS}) {sql}"
            )
        ]

    def work(table: str, columns: str) -> str:
        return f"""
            SELECT {_SITE}, {columns}, {_SPREAD.format("work.end_ns - work.start_ns")}
            FROM (SELECT thread, start_ns, correlation FROM calls WHERE NOT nested) AS calls
            ASOF JOIN regions ON calls.thread = regions.thread AND calls.start_ns >= regions.start_ns
            JOIN {table} AS work USING (correlation)
            WHERE calls.start_ns < regions.end_ns AND work.end_ns NOT NULL GROUP BY ALL"""

    elapsed = (
        f"SELECT {_SITE}, name, {_SPREAD.format('end_ns - start_ns')} FROM regions GROUP BY ALL"
    )
    for sums, (event, *times) in by_region(elapsed):
        sums.elapsed[event] += Times(*times)
    shape = "work.name, grid_x || 'x' || grid_y || 'x' || grid_z, block_x || 'x' || block_y || 'x' || block_z"
    for sums, (kernel, grid, block, *times) in by_region(work("kernels", shape)):
        sums.kernels[kernel, grid, block] += Times(*times)
    for sums, (direction, size, *times) in by_region(work("copies", "direction, sum(work.bytes)")):
        sums.copies[direction] += Times(*times)
        sums.bytes[direction] += size or 0


def _region(kind: str, place: Place | None, sums: _RegionSums, is_linked: bool) -> Region:
    uploads, downloads = (
        Transfers(sums.bytes[each], sums.copies[each]) if is_linked else None
        for each in ("HtoD", "DtoH")
    )
    launches = [
        ShapeLaunches(kernel, grid, block, times)
        for (kernel, grid, block), times in sums.kernels.items()
    ]
    on_device = sum((*sums.kernels.values(), *sums.copies.values()), Times())
    return Region(
        name=f"{place or '(no line)'} {kind}",
        kind=kind,
        file=place.file if place else None,
        line=place.line if place else None,
        function=place.function if place else None,
        reached=max(each.count for each in sums.elapsed.values()),
        elapsed=sum(sums.elapsed.values(), Times()),
        device_ns=on_device.total_ns if is_linked else None,
        launches=sorted(launches, key=lambda each: -each.times.total_ns),
        uploads=uploads,
        downloads=downloads,
    )
