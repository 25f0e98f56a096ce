"""Counts the launches, and finds those that led to no GPU work."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from msgspec import Struct

from gputime.model.arrays import NO_ROW, rows_with
from gputime.model.coverage import Coverage
from gputime.model.events import NO_CORRELATION, CallKind, Spans
from gputime.model.labels import CallLabel
from gputime.model.slices import TimeSlice
from gputime.profile.columns import LARGEST, Numbers


class _LaunchCalls(Spans, frozen=True):
    correlations: Numbers


class LaunchCount(Struct, frozen=True):
    """A reducer. A launch and its work may belong to different slices, and meet when those are merged."""

    launches: int  # of kernels and graphs, which succeeded and so must lead to work
    without_work: _LaunchCalls
    seen_from_work: _LaunchCalls  # launches whose work is here, and which belong to another slice
    repeated_ids: int  # launches that have the id of the one before, which no sound tracer gives
    first_and_last_id: tuple[int, int] | None

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        calls, behind_work = time_slice.calls, time_slice.launches
        must_have_work = time_slice.process.reader.call_labels.column(_must_have_work)[calls.labels]
        calls = calls[
            must_have_work & (calls.ends < LARGEST) & (calls.correlations != NO_CORRELATION)
        ]
        first = behind_work.is_first & (behind_work.kinds <= CallKind.GRAPH)
        own, seen = _paired_off(
            _LaunchCalls(calls.starts, calls.ends, calls.correlations),
            _LaunchCalls(behind_work.starts, behind_work.ends, time_slice.work.correlations)[first],
        )
        ids = calls.correlations[np.argsort(np.maximum(calls.starts, calls.ends), kind="stable")]
        edges = (int(ids[0]), int(ids[-1])) if len(ids) else None
        return cls(len(calls), own, seen, int((ids[1:] == ids[:-1]).sum()), edges)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        own, seen = _paired_off(
            _LaunchCalls.joined([each.without_work for each in parts]).in_order(),
            _LaunchCalls.joined([each.seen_from_work for each in parts]),
        )
        edges = [each.first_and_last_id for each in parts if each.first_and_last_id]
        across = sum(before[1] == after[0] for before, after in pairwise(edges))
        return cls(
            sum(each.launches for each in parts),
            own,
            seen,
            sum(each.repeated_ids for each in parts) + across,
            (edges[0][0], edges[-1][1]) if edges else None,
        )

    def finish(self, coverage: Coverage) -> tuple[int, int]:
        """Returns how many launches should have led to work, and how many of those did not."""
        excused = int(coverage.launches_run_nothing.contains(self.without_work.ends).sum())
        return self.launches - excused, len(self.without_work) - excused


def _must_have_work(label: CallLabel) -> bool:
    return label.kind in ("launch", "graph") and label.error is None


def _paired_off(calls: _LaunchCalls, seen: _LaunchCalls) -> tuple[_LaunchCalls, _LaunchCalls]:
    """Removes the rows that are in both `calls` and `seen`, and returns what is left of each.

    Rows match by correlation id and start. Only `calls` can have an id twice.
    """
    if not len(calls) or not len(seen):
        return calls.copied(), seen.copied()
    rows = rows_with(calls.correlations, seen.correlations)
    is_paired = (rows != NO_ROW) & (calls.starts[rows] == seen.starts)
    is_left = np.ones(len(calls), bool)
    is_left[rows[is_paired]] = False
    return calls[is_left].copied(), seen[~is_paired].copied()
