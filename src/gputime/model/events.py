"""GPU work, CUDA calls and ranges as arrays, with a row for each event."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from gputime.model.arrays import is_sorted, lengths_of, no_numbers
from gputime.model.intervals import Intervals
from gputime.model.kernel_kinds import is_communication
from gputime.model.labels import CallLabel, WorkLabel
from gputime.profile.columns import LARGEST, Numbers

NONE = -1  # for a missing device, thread or stack
NO_CORRELATION = -LARGEST


class WorkKind(IntEnum):
    COMPUTE = 0
    COMMUNICATION = 1
    COPY = 2  # and memset


class CallKind(IntEnum):
    LAUNCH = 0
    GRAPH = 1
    MEMSET = 2
    COPY = 3
    WAIT = 4
    ORDER = 5
    ALLOCATE = 6
    LOAD = 7
    OTHER = 8


_CALL_KINDS: dict[str | None, CallKind] = {kind.name.lower(): kind for kind in CallKind}
CALL_KIND_SQL = f"coalesce(list_position({list(_CALL_KINDS)}, kind) - 1, {CallKind.OTHER})::TINYINT"


def work_kind(label: WorkLabel) -> WorkKind:
    if label.kind in ("copy", "memset"):
        return WorkKind.COPY
    return WorkKind.COMMUNICATION if is_communication(label.name) else WorkKind.COMPUTE


def call_kind(label: CallLabel) -> CallKind:
    return _CALL_KINDS.get(label.kind, CallKind.OTHER)


class Rows(Struct, frozen=True):
    """A table whose fields are arrays of one length."""

    @classmethod
    def empty(cls) -> Self:
        return cls(*(no_numbers() for _ in cls.__struct_fields__))

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        if len(tables := [each for each in tables if len(each)]) < 2:
            return tables[0] if tables else cls.empty()
        return cls(*map(np.concatenate, zip(*map(astuple, tables), strict=True)))

    def __len__(self) -> int:
        return len(getattr(self, self.__struct_fields__[0]))

    def __getitem__(self, rows: Numbers | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            first = int(rows.argmax()) if len(rows) else 0
            run = slice(first, first + np.count_nonzero(rows))
            rows = run if rows[run].all() else np.flatnonzero(rows)  # a slice copies nothing
        return type(self)(*(column[rows] for column in astuple(self)))

    def copied(self) -> Self:
        """Returns the same rows in arrays of their own, so that keeping them keeps no larger array."""
        return type(self)(*(column.copy() for column in astuple(self)))


class Spans(Rows, frozen=True):
    """A time that is not known is LARGEST, and an event with no start has no end either."""

    starts: Numbers
    ends: Numbers

    def in_order(self) -> Self:
        return self if is_sorted(self.starts) else self[np.argsort(self.starts, kind="stable")]

    def union(self) -> Intervals:
        return Intervals.union_of(self.starts, self.ends)

    def durations(self, unknown: int = 0) -> Numbers:
        return lengths_of(self.starts, self.ends, unknown)


class Events(Spans, frozen=True):
    labels: Numbers  # codes in a Catalogue

    def spans(self) -> Spans:
        return Spans(self.starts, self.ends).copied()


class Work(Events, frozen=True):
    devices: Numbers
    correlations: Numbers
    sizes: Numbers  # in bytes, or NONE
    streams: Numbers
    stacks: Numbers  # where it was captured, if it is a node of a graph
    nodes: Numbers  # the id of that node, whose upper half is the graph's, or NONE


class Calls(Events, frozen=True):
    """Only the outermost calls: the time of a nested call is in the call around it."""

    correlations: Numbers
    threads: Numbers
    stacks: Numbers


class Ranges(Events, frozen=True):
    threads: Numbers
