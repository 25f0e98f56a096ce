"""Ties GPU work to the calls that launched it, and through them to ranges and stacks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gputime.analyses.arrays import is_sorted, rows_with, sum_by, sums_between, totals_by
from gputime.analyses.intervals import Intervals
from gputime.analyses.python_functions import UserFunctions, user_functions
from gputime.analyses.source_lines import Place
from gputime.analyses.timeline import NONE
from gputime.profile.columns import LARGEST, Numbers
from gputime.profile.database import literals
from gputime.profile.profile import Profile
from gputime.profile.slices import CORRELATION_GRAIN, slices

# PyTorch's emit_nvtx numbers every operator, which would give each a row of its own.
RANGE_NAME = "regexp_replace(name, ', (op_id|seq|stashed seq) = .*', '')"
RANGE_KEY = f"hash({RANGE_NAME}, domain, kind = 'mark')"

_ANY_THREAD = -2


class Origin(NamedTuple):
    process: int
    backward: bool
    stack: int = NONE
    function: Place | None = None  # where a source has functions and no stacks


@dataclass
class LaunchTotals:
    launches: int = 0  # kernel and graph launches that should have led to GPU work
    without_work: int = 0
    sharing_ids: int = 0  # with the launch before, which no sound tracer does
    gpu_ns_by_range: Counter[int] = field(default_factory=Counter)  # by RANGE_KEY
    gpu_ns_by_origin: Counter[Origin] = field(default_factory=Counter)
    count_by_origin: Counter[Origin] = field(default_factory=Counter)


@dataclass(frozen=True)
class Launches:
    """Sorted by start."""

    starts: Numbers
    ends: Numbers
    correlation: Numbers
    threads: Numbers
    stacks: Numbers
    gpu_ns: Numbers
    must_have_work: Numbers
    has_work: Numbers


_known_totals: WeakKeyDictionary[Profile, LaunchTotals] = WeakKeyDictionary()


def total_launches(profile: Profile) -> LaunchTotals:
    """A pass over every call, so it is made once for each profile."""
    if profile not in _known_totals:
        _known_totals[profile] = _add_up(profile)
    return _known_totals[profile]


def _add_up(profile: Profile) -> LaunchTotals:
    totals = LaunchTotals()
    for number, process in profile.each_process():
        if not process.has("calls"):
            continue
        excused = _times_when_launches_run_nothing(process)
        backward, functions = backward_threads(process), user_functions(process)
        for launches in launch_slices(process):
            due = launches.must_have_work & (launches.has_work | ~excused.contains(launches.ends))
            totals.launches += int(due.sum())
            totals.sharing_ids += int((np.diff(launches.correlation) == 0).sum())
            totals.without_work += int((due & ~launches.has_work).sum())
            if process.has("ranges") and launches.has_work.any():
                totals.gpu_ns_by_range.update(
                    sums_by_range(process, launches.starts, launches.threads, launches.gpu_ns)
                )
            if functions or process.has("frames"):
                _add_origins(totals, number, launches, backward, functions)
    return totals


def backward_threads(process: Profile) -> list[int]:
    """PyTorch runs backward() on threads of its own, while the thread that called it waits."""
    if not process.has("threads"):
        return []
    rows = process.rows(
        "SELECT thread FROM threads WHERE runs_backward OR system_name LIKE '%pt_autograd%'"
    )
    return [thread for (thread,) in rows]


def owns_launch(process: Profile, range_: str, thread: str) -> str:
    """SQL: whether a launch on `thread` belongs to the row `range_`, if it falls inside it."""
    pid = process.only_process.state.pid
    return f"""(
        {range_}.kind = 'start' OR {range_}.thread = {thread}
        OR {range_}.thread = {literals([pid])}
           AND {thread} IN ({literals(backward_threads(process) or [None])}))"""


def launch_slices(process: Profile) -> Iterator[Launches]:
    for low, high in slices(process, ["calls", "kernels"], "correlation", CORRELATION_GRAIN):
        in_slice = f"correlation >= {low} AND correlation < {high}"
        calls = process.arrays(
            f"""
            SELECT correlation, start_ns AS starts, coalesce(end_ns, {LARGEST}) AS ends,
                   coalesce(thread, {NONE}) AS threads, coalesce(stack, {NONE}) AS stacks,
                   kind IN ('launch', 'graph') AND error IS NULL AND end_ns NOT NULL AS must_have_work
            FROM calls WHERE {in_slice} AND NOT nested AND start_ns NOT NULL
            """
        )
        work = process.arrays(
            f"SELECT correlation, coalesce(end_ns - start_ns, 0) AS ns FROM gpu_work WHERE {in_slice}"
        )
        # Work with no call gets row -1, which is one more at the end.
        rows = rows_with(calls["correlation"], work["correlation"])
        gpu_ns, has_work = (np.zeros(len(calls["starts"]) + 1, kind) for kind in (np.int64, bool))
        np.add.at(gpu_ns, rows, work["ns"])
        has_work[rows] = True
        columns = calls | {"gpu_ns": gpu_ns[:-1], "has_work": has_work[:-1]}

        kept = np.flatnonzero(columns["has_work"] | columns["must_have_work"])
        if not is_sorted(starts := columns["starts"][kept]):
            kept = kept[np.argsort(starts, kind="stable")]
        elif len(kept) == len(calls["starts"]):
            yield Launches(**columns)
            continue
        yield Launches(**{name: column[kept] for name, column in columns.items()})


def _times_when_launches_run_nothing(process: Profile) -> Intervals:
    """While a graph is being captured, and between recording windows."""
    spans: list[tuple[int, int]] = []
    began: list[int] = []
    captures = process.rows(
        """
        SELECT name LIKE '%BeginCapture%', start_ns FROM calls
        WHERE kind = 'capture' AND NOT nested AND start_ns IS NOT NULL ORDER BY start_ns
        """
    )
    for begins, time in captures:
        if begins:
            began.append(time)
        else:  # with no beginning, the capture began before the recording did
            spans.append((began.pop() if began else -LARGEST, time))
    spans += [(time, LARGEST) for time in began]
    if process.has("windows"):
        spans += process.rows(
            f"""
            SELECT end_ns, coalesce(lead(start_ns) OVER (ORDER BY start_ns NULLS FIRST), {LARGEST})
            FROM windows QUALIFY end_ns IS NOT NULL
            """
        )
    return Intervals.of(spans)


def sums_by_range(
    process: Profile, starts: Numbers, threads: Numbers, values: Numbers
) -> dict[int, Any]:
    """Takes launches in order of their start, and sums their values by RANGE_KEY. A range gets what
    its own thread launched; a start/end range, what any thread did."""
    ranges = process.arrays(
        f"""
        SELECT {RANGE_KEY} AS key, start_ns, coalesce(end_ns, {LARGEST}) AS end_ns,
               CASE WHEN kind = 'start' THEN {_ANY_THREAD} ELSE coalesce(thread, {NONE}) END AS owner
        FROM ranges
        WHERE kind NOT IN ('mark', 'python') AND start_ns <= {starts[-1]}
          AND (end_ns IS NULL OR end_ns > {starts[0]})
        """
    )
    pid = process.only_process.state.pid
    from_backward = np.isin(threads, backward_threads(process))
    sums = np.zeros(len(ranges["key"]), values.dtype)
    for owner in np.unique(ranges["owner"]).tolist():
        owned = (threads == owner) | (owner == _ANY_THREAD) | from_backward & (owner == pid)
        rows = ranges["owner"] == owner
        sums[rows] = sums_between(
            starts[owned], values[owned], ranges["start_ns"][rows], ranges["end_ns"][rows]
        )
    return sum_by(ranges["key"], sums)


def _add_origins(
    totals: LaunchTotals,
    process: int,
    launches: Launches,
    backward: list[int],
    functions: UserFunctions | None,
) -> None:
    keys = functions.at(launches.threads, launches.starts) if functions else launches.stacks
    is_backward = np.isin(launches.threads, backward)
    for flag in (False, True):
        rows = launches.has_work & (is_backward == flag)
        for key, count, ns in totals_by(keys[rows], launches.gpu_ns[rows]):
            if functions:
                origin = Origin(process, flag, function=functions.place(key))
            else:
                origin = Origin(process, flag, stack=key)
            totals.gpu_ns_by_origin[origin] += ns
            totals.count_by_origin[origin] += count
