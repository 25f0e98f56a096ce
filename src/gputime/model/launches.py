"""Ties each piece of GPU work to the CUDA call that launched it."""

from collections.abc import Callable

import numpy as np

from gputime.model.arrays import NO_ROW, rows_with
from gputime.model.event_reader import WORK_TABLES
from gputime.model.events import NO_CORRELATION, NONE, CallKind, Calls, Spans, Work, call_kind
from gputime.model.run import ProcessModel
from gputime.profile.columns import LARGEST, Numbers
from gputime.profile.extents import Extent


class Launches(Spans, frozen=True):
    """The call behind each row of some GPU work. Where none was recorded, both times are LARGEST."""

    kinds: Numbers
    threads: Numbers
    stacks: Numbers
    # Whether this is its call's earliest work, so that a graph launch counts once.
    is_first: Numbers

    @property
    def is_known(self) -> Numbers:
        return np.asarray(self.starts < LARGEST)


def launches_of(process: ProcessModel, work: Work) -> Launches:
    """Returns the call that launched each piece of work.

    `work` must be all the work that starts in one span of time, sorted by start. If several calls
    have the work's correlation id, the earliest is taken.
    """
    ids = work.correlations[work.correlations != NO_CORRELATION]
    calls = Calls.empty()
    is_first = np.zeros(len(work), bool)
    if len(ids) and process.profile.has("calls"):
        low, high = ids.min(), ids.max()
        calls = process.gather(
            Calls,
            ["calls"],
            _may_hold_any(ids),
            lambda each: (
                (each.correlations >= low) & (each.correlations <= high) & (each.starts < LARGEST)
            ),
        )
    rows = rows_with(calls.correlations, work.correlations)
    if len(calls):
        first_rows = np.full(len(calls) + 1, NO_ROW)  # work with no call goes to the extra row
        first_rows[rows[::-1]] = np.arange(len(work) - 1, -1, -1)
        earlier = _earlier_work(process, ids, int(work.starts[0]))
        first_rows[rows_with(calls.correlations, earlier.correlations)] = NO_ROW
        is_first[first_rows[:-1][first_rows[:-1] != NO_ROW]] = True

    def column(values: Numbers, unknown: int) -> Numbers:
        return np.asarray(np.append(values, values.dtype.type(unknown))[rows])

    kinds = process.reader.call_labels.column(call_kind, np.int8)[calls.labels]
    return Launches(
        column(calls.starts, LARGEST),
        column(calls.ends, LARGEST),
        column(kinds, CallKind.OTHER),
        column(calls.threads, NONE),
        column(calls.stacks, NONE),
        is_first,
    )


def _earlier_work(process: ProcessModel, ids: Numbers, before_ns: int) -> Work:
    """Returns work that started before that time and may belong to the same calls."""
    low, may_hold = ids.min(), _may_hold_any(ids)
    return process.gather(
        Work,
        WORK_TABLES,
        lambda file: file.first_start_ns < before_ns and may_hold(file),
        lambda each: (each.starts < before_ns) & (each.correlations >= low),
    )


def _may_hold_any(ids: Numbers) -> Callable[[Extent], bool]:
    """Returns a test of whether a file's range of correlation ids includes any of these ids.

    Comparing only the lowest and highest id would let one outlier select every file in between.
    """
    low, high = int(ids.min()), int(ids.max())
    return lambda file: (
        file.lowest_correlation <= high
        and file.highest_correlation >= low
        and bool(((ids >= file.lowest_correlation) & (ids <= file.highest_correlation)).any())
    )
