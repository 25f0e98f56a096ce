"""Ties GPU work to the calls that launched it, and through them to ranges and stacks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputime.analyses.intervals import Intervals, is_sorted, sum_by
from gputime.analyses.python_functions import UserFunctions, user_functions
from gputime.analyses.timeline import NONE
from gputime.profile.columns import LARGEST, Numbers
from gputime.profile.database import literals
from gputime.profile.profile import Profile
from gputime.profile.slices import slices

RANGE_KEY = "hash(name, domain, kind = 'mark')"

_CORRELATION_GRAIN = 16


class Origin(NamedTuple):
    process: int
    backward: bool
    stack: int = NONE
    function: tuple[str, int, str] | None = None  # where a source has functions and no stacks


@dataclass
class LaunchTotals:
    launches: int = 0  # kernel and graph launches that should have led to GPU work
    without_work: int = 0
    gpu_ns_by_range: Counter[int] = field(default_factory=Counter)  # by RANGE_KEY
    gpu_ns_by_origin: Counter[Origin] = field(default_factory=Counter)
    count_by_origin: Counter[Origin] = field(default_factory=Counter)


@dataclass(frozen=True)
class _Launches:
    """Sorted by start."""

    starts: Numbers
    ends: Numbers
    threads: Numbers
    stacks: Numbers
    gpu_ns: Numbers
    must_have_work: Numbers
    has_work: Numbers


def total_launches(profile: Profile) -> LaunchTotals:
    totals = LaunchTotals()
    for number, process in profile.each_process():
        if not process.has("calls"):
            continue
        excused = _times_when_launches_run_nothing(process)
        backward, functions = backward_threads(process), user_functions(process)
        for launches in _launch_slices(process):
            due = launches.must_have_work & (launches.has_work | ~excused.contains(launches.ends))
            totals.launches += int(due.sum())
            totals.without_work += int((due & ~launches.has_work).sum())
            if process.has("ranges") and launches.has_work.any():
                totals.gpu_ns_by_range.update(_gpu_time_by_range(process, launches, backward))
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
    (only,) = process.processes.values()
    return f"""(
        {range_}.kind = 'start' OR {range_}.thread = {thread}
        OR {range_}.thread = {literals([only.state.pid])}
           AND {thread} IN ({literals(backward_threads(process) or [None])}))"""


def _launch_slices(process: Profile) -> Iterator[_Launches]:
    for low, high in slices(process, ["calls", "kernels"], "correlation", _CORRELATION_GRAIN):
        in_slice = f"correlation >= {low} AND correlation < {high}"
        columns = process.arrays(
            f"""
            WITH work AS (
                SELECT correlation, coalesce(sum(end_ns - start_ns), 0)::BIGINT AS gpu_ns
                FROM gpu_work WHERE {in_slice} GROUP BY correlation
            )
            SELECT start_ns AS starts, coalesce(end_ns, {LARGEST}) AS ends,
                   coalesce(thread, -1) AS threads, coalesce(stack, {NONE}) AS stacks,
                   coalesce(gpu_ns, 0) AS gpu_ns,
                   kind IN ('launch', 'graph') AND error IS NULL AND end_ns IS NOT NULL
                       AS must_have_work,
                   gpu_ns IS NOT NULL AS has_work
            FROM (FROM calls WHERE {in_slice} AND NOT nested AND start_ns IS NOT NULL)
            LEFT JOIN work USING (correlation)
            WHERE must_have_work OR has_work
            """
        )
        if not is_sorted(columns["starts"]):
            order = np.argsort(columns["starts"], kind="stable")
            columns = {name: column[order] for name, column in columns.items()}
        yield _Launches(**columns)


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


def _gpu_time_by_range(
    process: Profile, launches: _Launches, backward: list[int]
) -> dict[int, int]:
    """A range gets what its own thread launched; a start/end range, what any thread did."""
    ranges = process.arrays(
        f"""
        SELECT {RANGE_KEY} AS key, start_ns, coalesce(end_ns, {LARGEST}) AS end_ns,
               CASE WHEN kind = 'start' THEN -2 ELSE coalesce(thread, -1) END AS owner
        FROM ranges
        WHERE kind NOT IN ('mark', 'python') AND start_ns <= {launches.starts[-1]}
          AND (end_ns IS NULL OR end_ns > {launches.starts[0]})
        """
    )
    (only,) = process.processes.values()
    from_backward = np.isin(launches.threads, backward)
    gpu_ns = np.zeros(len(ranges["key"]), np.int64)
    for owner in np.unique(ranges["owner"]).tolist():
        owned = (
            (launches.threads == owner) | (owner == -2) | from_backward & (owner == only.state.pid)
        )
        starts = launches.starts[owned]
        before = np.concatenate(([0], np.cumsum(launches.gpu_ns[owned])))
        rows = ranges["owner"] == owner
        first, last = (
            np.searchsorted(starts, ranges[edge][rows]) for edge in ("start_ns", "end_ns")
        )
        gpu_ns[rows] = before[last] - before[first]
    return sum_by(ranges["key"], gpu_ns)


def _add_origins(
    totals: LaunchTotals,
    process: int,
    launches: _Launches,
    backward: list[int],
    functions: UserFunctions | None,
) -> None:
    keys = functions.at(launches.threads, launches.starts) if functions else launches.stacks
    is_backward = np.isin(launches.threads, backward)
    for flag in (False, True):
        rows = launches.has_work & (is_backward == flag)
        counts = sum_by(keys[rows], np.ones(int(rows.sum()), np.int64))
        for key, ns in sum_by(keys[rows], launches.gpu_ns[rows]).items():
            origin = Origin(process, flag, stack=key)
            if functions:
                origin = Origin(
                    process, flag, function=None if key == NONE else functions.functions[key]
                )
            totals.gpu_ns_by_origin[origin] += ns
            totals.count_by_origin[origin] += counts[key]
