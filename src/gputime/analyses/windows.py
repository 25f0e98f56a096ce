"""What recording windows cover. The GPU lags behind the host, so that is not just their own time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputime.analyses.arrays import rows_with
from gputime.analyses.intervals import Intervals
from gputime.profile.columns import LARGEST, Numbers
from gputime.profile.profile import Profile
from gputime.profile.slices import CORRELATION_GRAIN, slices

_HELD_UP_NS = 1_000_000  # an idle GPU starts work, or ends a wait, within microseconds

WINDOWS_SQL = f"""(
    SELECT coalesce(start_ns, {-LARGEST}) AS opened, coalesce(end_ns, {LARGEST}) AS closed FROM windows)"""


class Covered(NamedTuple):
    stretches: Intervals  # the windows, each until its work has ended
    unseen: Intervals  # of those: while the GPU ran what was launched before a window


class _Work(NamedTuple):
    windows: Numbers  # in which it was launched
    starts: Numbers
    ends: Numbers
    queued: Numbers  # the latest time at which the GPU can have got it


def covered_by_windows(process: Profile) -> Covered:
    """Unrecorded work shows in that a window's first work, or a wait before that, was held up."""
    opened, closed = process.arrays(f"FROM {WINDOWS_SQL} ORDER BY ALL").values()
    first_work, reach = np.full(len(opened), LARGEST), closed.copy()
    is_held_up = np.zeros(len(opened), bool)
    for work in _launched_in(process, opened, closed):
        np.maximum.at(reach, work.windows, work.ends)
        np.minimum.at(first_work, work.windows, work.starts)
        first = work.starts == first_work[work.windows]
        is_held_up[work.windows[first]] = work.starts[first] - _HELD_UP_NS > work.queued[first]
    reach = np.maximum.accumulate(reach)

    unseen_from = np.maximum(opened, np.concatenate(([-LARGEST], reach[:-1])))
    unseen_until = np.where(is_held_up, first_work, _waited_until(process, opened, first_work))
    has_past = opened > -LARGEST
    return Covered(
        Intervals.union_of(opened, reach),
        Intervals.union_of(unseen_from[has_past], unseen_until[has_past]),
    )


def _launched_in(process: Profile, opened: Numbers, closed: Numbers) -> Iterator[_Work]:
    for low, high in slices(process, ["calls", "kernels"], "correlation", CORRELATION_GRAIN):
        in_slice = f"correlation >= {low} AND correlation < {high}"
        call_ids, called, returned = process.arrays(
            f"""SELECT correlation, start_ns, if(kind = 'copy', start_ns, coalesce(end_ns, {LARGEST}))
                FROM calls WHERE {in_slice} AND NOT nested AND start_ns NOT NULL"""
        ).values()
        ids, starts, ends = process.arrays(
            f"""SELECT coalesce(correlation, {-LARGEST}), start_ns, end_ns FROM gpu_work
                WHERE ({in_slice} OR correlation IS NULL AND {low == -LARGEST}) AND start_ns <= end_ns"""
        ).values()
        rows = rows_with(call_ids, ids)
        has_call = rows >= 0
        launched = starts.copy()
        launched[has_call] = called[rows[has_call]]
        windows = np.searchsorted(opened, launched, "right") - 1
        queued = closed[windows]
        queued[has_call] = returned[rows[has_call]]
        yield _Work(*(column[windows >= 0] for column in (windows, starts, ends, queued)))


def _waited_until(process: Profile, opened: Numbers, first_work: Numbers) -> Numbers:
    """For each window, the end of the last long wait before its first work."""
    starts, ends = process.arrays(
        f"SELECT start_ns, end_ns FROM calls WHERE kind = 'wait' AND end_ns - start_ns > {_HELD_UP_NS}"
    ).values()
    windows = np.searchsorted(opened, starts, "right") - 1
    is_early = (windows >= 0) & (ends <= first_work[windows])
    until = opened.copy()
    np.maximum.at(until, windows[is_early], ends[is_early])
    return until
