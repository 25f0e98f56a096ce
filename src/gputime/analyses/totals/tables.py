"""Totals by name: of GPU work, of CUDA calls and of ranges."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from gputime.analyses.sweep.summary import Summary
from gputime.analyses.totals.statistics import statistics
from gputime.cuda.calls import is_driver_call
from gputime.model.events import NONE
from gputime.model.groups import Groups
from gputime.model.kernel_kinds import kernel_kind
from gputime.model.labels import RangeLabel, WorkLabel
from gputime.model.ownership import range_name_id
from gputime.profile.schema import GPU_WORK_TABLES

START_UP_ROW = "(start-up queries)"


@dataclass(frozen=True, kw_only=True)
class NameTotals:
    """`calls` counts every event. The times are over those that have a start and an end."""

    name: str
    calls: int
    total_ns: int | None
    share: float | None = None
    mean_ns: int | None
    median_ns: int | None
    min_ns: int | None
    max_ns: int | None
    stddev_ns: int | None


@dataclass(frozen=True, kw_only=True)
class GpuSummary(NameTotals):
    kind: str
    bytes: int | None = None
    pageable_bytes: int | None = None
    bytes_per_s: int | None = None
    kernel_kind: str | None = None  # what a kernel does, such as "matrix product"
    elapsed_ns: int | None = None  # `total_ns` without the waits for earlier work on its stream


@dataclass(frozen=True, kw_only=True)
class CallSummary(NameTotals):
    errors: int
    by_library: dict[str, int] | None = None  # how many of the calls each library made


@dataclass(frozen=True, kw_only=True)
class RangeSummary(NameTotals):
    domain: str | None
    is_mark: bool
    gpu_ns: int | None


_Row = TypeVar("_Row", bound=NameTotals)


def gpu_table(summary: Summary) -> list[GpuSummary]:
    if not summary.durations:
        return []
    labels = {
        id: label for each in summary.processes.values() for id, label in each.work.labels.items()
    }
    sizes = _sizes(Groups.merged([each.work.sizes for each in summary.processes.values()]), labels)
    elapsed_ns: Counter[tuple[str, str]] = Counter()
    for each in summary.processes.values():
        for id, ns in each.work.groups.sum_by("label", "elapsed_ns").items():
            elapsed_ns[labels[id].kind, labels[id].name] += ns
    by_kind = defaultdict(list)
    for (kind, name), figures in statistics(
        summary.durations.work, {id: (each.kind, each.name) for id, each in labels.items()}
    ).items():
        size = sizes.get((kind, name), Counter())
        is_measured = "timed_bytes" in size and figures.total_ns
        by_kind[kind].append(
            GpuSummary(
                name=name,
                kind="migration" if kind == "copy" and name.startswith("migration") else kind,
                kernel_kind=kernel_kind(name).value if kind == "kernel" else None,
                elapsed_ns=None if figures.total_ns is None else elapsed_ns[kind, name],
                bytes=size.get("bytes"),
                pageable_bytes=size.get("pageable_bytes"),
                bytes_per_s=size["timed_bytes"] * 10**9 // (figures.total_ns or 1)
                if is_measured
                else None,
                **figures._asdict(),
            )
        )
    rows = [row for kind in GPU_WORK_TABLES for row in _longest_first(by_kind[kind])]

    def counted_ns(row: GpuSummary) -> int | None:
        if row.kind == "migration":  # it mostly happens inside the kernel that waits for it
            return None
        return row.elapsed_ns if summary.overlap_on_streams_ns else row.total_ns

    total_ns = sum(counted_ns(each) or 0 for each in rows)
    return [_with_share(each, counted_ns(each), total_ns) for each in rows]


def _sizes(sizes: Groups, labels: dict[int, WorkLabel]) -> dict[tuple[str, str], Counter[str]]:
    """Returns `bytes`, `timed_bytes` and `pageable_bytes` for each kind and name of GPU work.

    A sum is left out, and not set to 0, if the profile lacks the data for it.
    """
    sums: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for id, size, timed, timed_size in sizes.rows("label", "bytes", "timed", "timed_bytes"):
        label = labels[id]
        own, memories = (
            sums[label.kind, label.name],
            {label.source_memory, label.destination_memory},
        )
        own["bytes"] += size
        if timed:
            own["timed_bytes"] += timed_size
        if memories != {None}:
            own["pageable_bytes"] += size if "pageable" in memories else 0
    return sums


def call_table(summary: Summary, unfold: bool = False) -> list[CallSummary]:
    """Lists only the outermost calls, since the time of a nested call is in the call around it."""
    if not summary.durations:
        return []
    labels = {
        id: label for each in summary.processes.values() for id, label in each.calls.labels.items()
    }
    durations = summary.durations.calls
    is_folded = (durations["start_up"] != 0) & (not unfold)
    libraries = _calling_libraries(summary)
    rows = []
    for own, names in (
        (durations.where(~is_folded), {id: label.name for id, label in labels.items()}),
        (durations.where(is_folded), dict.fromkeys(labels, START_UP_ROW)),
    ):
        errors: Counter[str] = Counter()
        for id, count in own.among(
            "label", (id for id in labels if labels[id].error is not None)
        ).rows("label", "count"):
            errors[names[id]] += count
        rows += [
            CallSummary(
                name=name, errors=errors[name], by_library=libraries.get(name), **figures._asdict()
            )
            for name, figures in statistics(own, names).items()
        ]
    total_ns = sum(row.total_ns or 0 for row in rows)
    return [_with_share(row, row.total_ns, total_ns) for row in _longest_first(rows)]


def _calling_libraries(summary: Summary) -> dict[str, dict[str, int]]:
    """Returns, for each CUDA function, how many times each library called it.

    The result is empty unless native stacks were recorded.
    """
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    if summary.model.profile.options.stacks != "native" or not summary.model.profile.has("frames"):
        return {}
    for number, process in summary.processes.items():
        for id, stack, count in process.calls.groups.rows("label", "stack", "count"):
            if stack != NONE:
                name = process.calls.labels[id].name
                library = summary.model.sources.calling_library(number, stack, is_driver_call(name))
                counts[name].update({library: count} if library else {})
    return {
        name: dict(sorted(own.items(), key=lambda each: (-each[1], each[0])))
        for name, own in counts.items()
    }


def range_table(summary: Summary) -> list[RangeSummary]:
    if not summary.durations:
        return []
    profile, processes = summary.model.profile, summary.processes.values()
    keys = {
        id: RangeLabel(label.name, label.domain, "mark" if label.kind == "mark" else None)
        for each in processes
        for id, label in each.ranges.labels.items()
        if label.kind not in (None, "python")
    }
    gpu_ns = Groups.merged([each.ranges.gpu_time for each in processes]).sum_by("name", "ns")
    is_linked = profile.has("calls") and profile.has("gpu_work")
    rows = []
    for key, figures in statistics(summary.durations.ranges, keys).items():
        is_mark, launched_ns = key.kind == "mark", gpu_ns.get(range_name_id(key), 0)
        # Kernels that were replayed for their counters have no times, so 0 would be untrue.
        is_measured = is_linked and not is_mark and (launched_ns or not profile.has("metrics"))
        rows.append(
            RangeSummary(
                name=key.name,
                domain=key.domain,
                is_mark=is_mark,
                gpu_ns=launched_ns if is_measured else None,
                **figures._asdict(),
            )
        )
    captured = {id: label for each in processes for id, label in each.ranges.captured.items()}
    recorded = set(map(range_name_id, keys.values()))
    rows += [  # ranges around a graph's capture that came before the recording did
        RangeSummary(
            name=label.name, domain=label.domain, is_mark=False, gpu_ns=gpu_ns.get(id, 0), calls=0,
            total_ns=None, mean_ns=None, median_ns=None, min_ns=None, max_ns=None, stddev_ns=None,
        )
        for id, label in captured.items()
        if id not in recorded
    ]  # fmt: skip
    return _longest_first(
        sorted(rows, key=lambda row: (row.domain is not None, row.domain, row.is_mark))
    )


def _longest_first(rows: Iterable[_Row]) -> list[_Row]:
    return sorted(rows, key=lambda row: (row.total_ns is None, -(row.total_ns or 0), row.name))


def _with_share(row: _Row, ns: int | None, total_ns: int) -> _Row:
    return replace(row, share=ns / total_ns if ns is not None and total_ns else None)
