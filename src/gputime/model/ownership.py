"""Which ranges own a launch. Tables, filters, counters and flame graphs all follow this one rule.

A range owns the launches that start inside it on its own thread. A start/end range owns those of every
thread. The main thread's ranges also own the launches of PyTorch's backward threads, which work for it.
A graph's node also belongs to the ranges that were open when it was captured.
"""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import blake2b

import numpy as np

from gputime.model.arrays import is_sorted, number_groups, sums_in_groups
from gputime.model.events import NONE, Ranges, Work
from gputime.model.groups import Groups
from gputime.model.labels import RangeLabel
from gputime.model.launches import Launches
from gputime.model.run import ProcessModel
from gputime.profile.columns import Numbers
from gputime.profile.database import literals

_ACROSS_THREADS = "start"
_OWN_NOTHING = ("mark", "python")


def range_threads(process: ProcessModel, launching_thread: int) -> list[int]:
    """Returns the threads whose ranges own this thread's launches, the outermost first."""
    main_thread = process.state.pid
    if main_thread not in (None, launching_thread) and launching_thread in process.backward_threads:
        return [main_thread or 0, launching_thread]
    return [launching_thread]


def owns_launch_sql(process: ProcessModel, range_: str, thread: str) -> str:
    """Returns an SQL condition: whether the range `range_` can own launches made on `thread`.

    The condition ignores time. The caller must check that the launch lies inside the range.
    """
    helpers = "".join(
        f" OR {thread} = {helper} AND {range_}.thread IN ({literals(range_threads(process, helper))})"
        for helper in process.backward_threads
    )
    return f"({range_}.kind = '{_ACROSS_THREADS}' OR {range_}.thread = {thread}{helpers})"


def owners_by_thread(
    process: ProcessModel, times: Numbers, threads: Numbers
) -> Iterator[tuple[Numbers, Ranges]]:
    """Yields, for each thread, the rows of its launches and the ranges that can own them.

    `times` and `threads` have each launch's start and thread. The rows are in order of time. Each
    of the ranges owns those launches that start inside it.
    """
    if not len(times) or not process.profile.has("ranges"):
        return
    ranges = process.ranges(int(times.min()), int(times.max()))
    labels = process.reader.range_labels
    ranges = ranges[labels.column(_may_own)[ranges.labels]]
    if not len(ranges):
        return
    across = labels.column(_is_across_threads)[ranges.labels]
    groups, count = number_groups([threads])
    for group in range(count):
        rows = np.flatnonzero(groups == group)
        if not is_sorted(times[rows]):
            rows = rows[np.argsort(times[rows], kind="stable")]
        owners = range_threads(process, int(threads[rows[0]]))
        yield rows, ranges[across | np.isin(ranges.threads, owners)]


def gpu_time_by_range_name(
    process: ProcessModel, work: Work, launches: Launches
) -> tuple[Numbers, Numbers, dict[int, RangeLabel]]:
    """Returns ids of ranges' names, which may repeat, and their GPU time; and the ranges of captures by id."""
    known, durations = launches.is_known, work.durations()

    def owned(rows: Numbers) -> tuple[Numbers, Numbers]:
        return sums_by_range_name(
            process, launches.starts[rows], launches.threads[rows], durations[rows]
        )

    names, sums = owned(known)
    nodes = np.flatnonzero(work.stacks != NONE)
    stacks: defaultdict[RangeLabel, list[int]] = defaultdict(list)
    ns_by_stack = Groups.of({"stack": work.stacks[nodes]}, {"ns": durations[nodes]}).sum_by(
        "stack", "ns"
    )
    for stack in ns_by_stack:
        for label in set(process.origins.captured_ranges(stack)):
            stacks[label].append(stack)
    captured = {range_name_id(label): label for label in stacks}
    around_launches, added = set(names[sums > 0].tolist()), []
    for id, label in captured.items():
        added.append(sum(map(ns_by_stack.__getitem__, stacks[label])))
        if id in around_launches:  # it may be around both the capture and the replay
            again, ns = owned(known & np.isin(work.stacks, stacks[label]))
            added[-1] -= int(ns[again == id].sum())
    return (
        np.append(names, np.array(list(captured), np.int64)),
        np.append(sums, np.array(added, np.int64)),
        captured,
    )


def sums_by_range_name(
    process: ProcessModel, times: Numbers, threads: Numbers, values: Numbers
) -> tuple[Numbers, Numbers]:
    """Sums a value of each launch over the ranges that own it. Returns name ids and their sums.

    A launch counts once for a name, however many ranges of that name are around it. An id may repeat.
    """
    names, sums = [np.empty(0, np.int64)], [np.empty(0, values.dtype)]
    for rows, ranges in owners_by_thread(process, times, threads):
        ids = process.reader.range_labels.column(range_name_id, np.int64)[ranges.labels]
        groups, count = number_groups([ids])
        order = np.argsort(groups, kind="stable")
        groups = groups[order]
        firsts, lasts = (
            np.searchsorted(times[rows], each)[order] for each in (ranges.starts, ranges.ends)
        )
        # Each range keeps only the launches after those that the earlier ranges of its name cover.
        offsets = groups * (len(rows) + 1)
        covered = np.maximum.accumulate(offsets + lasts)
        firsts[1:] = np.maximum(firsts[1:], covered[:-1] - offsets[1:])
        before = np.concatenate(([0], np.cumsum(values[rows])))
        names.append(np.unique(ids))
        sums.append(
            sums_in_groups(groups, count, before[np.maximum(lasts, firsts)] - before[firsts])
        )
    return np.concatenate(names), np.concatenate(sums)


def range_name_id(label: RangeLabel) -> int:
    """Returns a number that is the same for all ranges with this name and domain, in every process."""
    name = repr((label.name, label.domain, label.kind == "mark")).encode(errors="replace")
    return int.from_bytes(blake2b(name, digest_size=7).digest())


def _may_own(label: RangeLabel) -> bool:
    return label.kind is not None and label.kind not in _OWN_NOTHING


def _is_across_threads(label: RangeLabel) -> bool:
    return label.kind == _ACROSS_THREADS
