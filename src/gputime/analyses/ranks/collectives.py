"""The collectives of one process, by operation and size."""

from dataclasses import dataclass

import numpy as np

from gputime.analyses.steps.scope import StepScope
from gputime.analyses.sweep.summary import Summary
from gputime.frameworks.communication import bus_factor
from gputime.model.collectives import COLLECTIVES_SQL
from gputime.model.events import WorkKind, work_kind
from gputime.model.groups import Groups
from gputime.model.intervals import Intervals
from gputime.model.run import ProcessModel
from gputime.model.slices import each_slice
from gputime.profile.columns import Numbers

_MOST_SEEN = 2000


@dataclass(frozen=True)
class CollectiveTotal:
    """The count and the time are for one step, if the report is about steps."""

    process: int
    name: str
    bytes: int | None  # of one call; for a gather or a scatter, the part of one rank
    ranks: int | None
    count: float
    ns: int
    bus_bytes_per_s: float | None  # which is lower than the link's while the rank waits for others
    exposed_share: float | None  # with no other kernel beside it, among the first 2,000


def collective_totals(summary: Summary, scope: StepScope | None) -> list[CollectiveTotal]:
    """Describes the process whose steps are reported, or else the first that communicates."""
    processes = [scope.process] if scope else summary.processes.values()
    process = next(
        (
            each.model
            for each in processes
            if WorkKind.COMMUNICATION in map(work_kind, each.work.labels.values())
        ),
        None,
    )
    if not process:
        return []
    # Grouped calls share their kernel's time by their sizes.
    source = f"""(
        SELECT *, (end_ns - start_ns) * (coalesce(bytes, 0) + 1) / sum(coalesce(bytes, 0) + 1) OVER kernel AS ns,
               dense_rank() OVER (ORDER BY name, bytes, ranks) AS row
        FROM ({COLLECTIVES_SQL}) WHERE end_ns NOT NULL WINDOW kernel AS (PARTITION BY correlation, start_ns))"""
    kinds = {
        row: rest
        for row, *rest in process.profile.rows(
            f"SELECT DISTINCT row, name, bytes, ranks FROM {source}"
        )
    }
    rows = process.profile.arrays(
        f"SELECT row, start_ns, end_ns, round(ns)::BIGINT AS ns FROM {source} ORDER BY start_ns"
    )
    if scope:
        is_counted = scope.steps.on_gpu.contains(rows["start_ns"])
        rows = {name: column[is_counted] for name, column in rows.items()}
    if not len(rows["row"]):
        return []
    seen_ns, exposed_ns = _exposure(process, rows["start_ns"], rows["end_ns"])
    sums = Groups.of(
        {"row": rows["row"]},
        {"count": None, "ns": rows["ns"], "seen": seen_ns, "exposed": exposed_ns},
    )
    steps, totals = scope.steps.count if scope else 1, []
    for row, count, ns, seen, exposed in sums.rows("row", "count", "ns", "seen", "exposed"):
        name, size, ranks = kinds[row]
        rate = size * count * bus_factor(name, ranks) * 1e9 / ns if size and ranks and ns else None
        totals.append(
            CollectiveTotal(
                process.number,
                name,
                size,
                ranks,
                count / steps,
                ns // steps,
                rate,
                exposed / seen if seen else None,
            )
        )
    return sorted(totals, key=lambda each: (-each.ns, each.name, each.bytes or 0))


def _exposure(process: ProcessModel, starts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
    """Returns each kernel's time and its exposed time. Both are 0 for all but the first few thousand."""
    until_ns = int(ends[:_MOST_SEEN].max())
    compute = Intervals.joined(
        *(
            each.running_work[each.work_kinds(each.running_work) == WorkKind.COMPUTE].union()
            for each in each_slice(process, int(starts[0]), until_ns)
        )
    )
    seen_ns = np.where(np.arange(len(starts)) < _MOST_SEEN, ends - starts, 0)
    return seen_ns, np.maximum(0, seen_ns - compute.time_in_each(Intervals(starts, ends)))
