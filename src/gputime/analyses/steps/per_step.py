"""The tables of GPU work, CUDA calls and ranges, as the mean of one step."""

from collections import Counter
from dataclasses import dataclass

from gputime.analyses.totals.reducers import CallTotals, RangeTotals, WorkTotals
from gputime.model.kernel_kinds import work_kind_name
from gputime.model.ownership import range_name_id


@dataclass(frozen=True)
class StepWork:
    name: str
    kind: str  # what a kernel does, or memcpy, memset or graph
    ns: int
    share: float | None
    calls: float
    bytes: int | None
    is_pageable: bool


@dataclass(frozen=True)
class StepCall:
    name: str
    ns: int
    calls: float


@dataclass(frozen=True)
class StepRange:
    name: str
    domain: str | None
    gpu_ns: int
    ns: int | None  # None for a range that was open only while a graph was captured
    calls: float | None


def work_per_step(work: WorkTotals, steps: int) -> list[StepWork]:
    work = work.where(lambda label: not label.is_migration)
    counts, ns, sizes, pageable = (Counter[tuple[str, str]]() for _ in range(4))
    for id, count, own_ns in work.groups.by("label").rows("label", "count", "elapsed_ns"):
        key = work.labels[id].kind, work.labels[id].name
        counts[key] += count
        ns[key] += own_ns
    for id, size in work.sizes.rows("label", "bytes"):
        label = work.labels[id]
        sizes[label.kind, label.name] += size
        pageable[label.kind, label.name] += size * (
            "pageable" in (label.source_memory, label.destination_memory)
        )
    all_ns = ns.total()
    return [
        StepWork(
            key[1],
            work_kind_name(*key),
            ns[key] // steps,
            ns[key] / all_ns if all_ns else None,
            counts[key] / steps,
            sizes[key] // steps if key in sizes else None,
            2 * pageable[key] > sizes[key],
        )
        for key in sorted(ns, key=lambda key: (-ns[key], key))
    ]


def calls_per_step(calls: CallTotals, steps: int) -> list[StepCall]:
    counts, ns = Counter[str](), Counter[str]()
    for id, count, own_ns in calls.groups.by("label").rows("label", "count", "ns"):
        counts[calls.labels[id].name] += count
        ns[calls.labels[id].name] += own_ns
    return [
        StepCall(name, ns[name] // steps, counts[name] / steps)
        for name in sorted(ns, key=lambda name: (-ns[name], name))
    ]


def ranges_per_step(ranges: RangeTotals, steps: int) -> list[StepRange]:
    """Leaves out operators, which have a table of their own."""
    labels = dict(ranges.captured)
    counts, ns = Counter[int](), Counter[int]()
    for id, count, own_ns in ranges.ended.rows("label", "count", "ns"):
        if (label := ranges.labels[id]).kind in ("push", "start"):
            labels[name := range_name_id(label)] = label
            counts[name] += count
            ns[name] += own_ns
    gpu_ns = ranges.gpu_time.sum_by("name", "ns")
    rows = [
        StepRange(
            label.name,
            label.domain,
            gpu_ns.get(name, 0) // steps,
            ns[name] // steps if name in ns else None,
            counts[name] / steps if name in ns else None,
        )
        for name, label in labels.items()
    ]
    return sorted(rows, key=lambda row: (-row.gpu_ns, -(row.ns or 0), row.name, row.domain or ""))
