"""Counts the launches, and finds the launches and copies that led to no GPU work."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from gputime.model.arrays import NO_ROW, rows_with
from gputime.model.coverage import Coverage
from gputime.model.events import NO_CORRELATION, CallKind, Spans
from gputime.model.labels import CallLabel
from gputime.model.slices import TimeSlice
from gputime.profile.columns import LARGEST, Numbers


class _Duty(IntEnum):
    """What a call must lead to."""

    KERNEL = 0
    GRAPH = 1
    PERHAPS_A_GRAPH = 2
    COPY = 3
    PEER_COPY = 4
    PERHAPS_A_COPY = 5
    NOTHING = 6


class _LaunchCalls(Spans, frozen=True):
    correlations: Numbers
    duties: Numbers


class Tally(NamedTuple):
    launches: int  # of kernels and graphs
    without_work: int
    copies_without_work: int
    peer_copies_without_work: int
    untied: int  # kernels that another tool recorded without the id of their launch


class LaunchCount(Struct, frozen=True):
    """A reducer. A launch and its work may belong to different slices, and meet when those are merged."""

    launches: int  # of kernels and graphs, which succeeded
    without_work: _LaunchCalls
    seen_from_work: _LaunchCalls  # launches whose work is here, and which belong to another slice
    repeated_ids: int  # launches that have the id of the one before, which no sound tracer gives
    first_and_last_id: tuple[int, int] | None
    work_without_id: int

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        calls, behind_work, work = time_slice.calls, time_slice.launches, time_slice.work
        duties = time_slice.process.reader.call_labels.column(_duty, np.int8)[calls.labels]
        own = _LaunchCalls(calls.starts, calls.ends, calls.correlations, duties)[
            (duties != _Duty.NOTHING)
            & (calls.ends < LARGEST)
            & (calls.correlations != NO_CORRELATION)
        ]
        is_paired = (behind_work.kinds <= CallKind.GRAPH) | (behind_work.kinds == CallKind.COPY)
        seen = _LaunchCalls(
            behind_work.starts, behind_work.ends, work.correlations, behind_work.kinds
        )
        launches = own[own.duties <= _Duty.PERHAPS_A_GRAPH]
        ids = launches.correlations[
            np.argsort(np.maximum(launches.starts, launches.ends), kind="stable")
        ]
        return cls(
            len(launches),
            *_paired_off(own, seen[behind_work.is_first & is_paired]),
            int((ids[1:] == ids[:-1]).sum()),
            (int(ids[0]), int(ids[-1])) if len(ids) else None,
            int(((work.correlations == NO_CORRELATION) & (work.sizes < 0)).sum()),
        )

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
            sum(each.work_without_id for each in parts),
        )

    def finish(self, coverage: Coverage, is_import: bool) -> Tally:
        is_excused = coverage.launches_run_nothing.contains(self.without_work.ends)
        excused, missing = (
            np.bincount(self.without_work.duties[rows], minlength=len(_Duty)).tolist()
            for rows in (is_excused, ~is_excused)
        )
        # The kernels of a conditional node have no id. Only our collector knows which graphs have one.
        graphs = 0 if is_import and self.work_without_id else missing[_Duty.GRAPH]
        untied = min(missing[_Duty.KERNEL], self.work_without_id) if is_import else 0
        return Tally(
            self.launches - sum(excused[: _Duty.COPY]),
            missing[_Duty.KERNEL] - untied + graphs,
            missing[_Duty.COPY],
            0 if is_import else missing[_Duty.PEER_COPY],
            untied,
        )


def _duty(label: CallLabel) -> _Duty:
    if label.error is not None:
        return _Duty.NOTHING
    if label.kind == "graph":
        return _Duty.PERHAPS_A_GRAPH if label.expects_work is False else _Duty.GRAPH
    if label.kind == "launch":
        return _Duty.NOTHING if label.expects_work is False else _Duty.KERNEL
    if label.kind != "copy":
        return _Duty.NOTHING
    if "Peer" in label.name and label.expects_work is not False:
        return _Duty.PEER_COPY
    return _Duty.COPY if label.expects_work else _Duty.PERHAPS_A_COPY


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
