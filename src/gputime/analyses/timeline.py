"""One process's calls and GPU work as arrays, a slice of time at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from gputime.analyses.arrays import is_sorted
from gputime.analyses.intervals import Intervals
from gputime.profile.columns import LARGEST, Numbers
from gputime.profile.database import literal, literals
from gputime.profile.profile import Profile
from gputime.profile.schema import GPU_WORK_TABLES
from gputime.profile.slices import TIME_GRAIN, slices
from gputime.symbols.libraries import COMMUNICATION_KERNEL

NONE = -1  # for a missing id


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


IS_COMMUNICATION_SQL = f"regexp_matches(name, {literal(COMMUNICATION_KERNEL)})"
_WORK_KIND_SQL = {
    "graphs": f"{WorkKind.COMPUTE}::TINYINT",
    "copies": f"{WorkKind.COPY}::TINYINT",
    "memsets": f"{WorkKind.COPY}::TINYINT",
}
_CALL_KINDS = [kind.name.lower() for kind in CallKind]
CALL_KIND_SQL = f"coalesce(list_position({_CALL_KINDS}, kind) - 1, {CallKind.OTHER})::TINYINT"


@dataclass(frozen=True)
class _Spans:
    """Sorted by start."""

    starts: Numbers
    ends: Numbers

    @classmethod
    def fetch(cls, process: Profile, sql: str) -> Self:
        spans = cls(**process.arrays(sql))
        return spans if is_sorted(spans.starts) else spans[np.argsort(spans.starts, kind="stable")]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Numbers) -> Self:
        if rows.dtype == bool and rows.all():
            return self
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def union(self) -> Intervals:
        return Intervals.union_of(self.starts, self.ends)


@dataclass(frozen=True)
class Work(_Spans):
    kinds: Numbers
    devices: Numbers
    correlations: Numbers


@dataclass(frozen=True)
class Calls(_Spans):
    kinds: Numbers
    correlations: Numbers
    stacks: Numbers


@dataclass(frozen=True)
class TimeSlice:
    """With everything that overlaps it, whole."""

    start_ns: int
    end_ns: int
    work: Work
    calls: Calls


def time_slices(process: Profile) -> Iterator[TimeSlice]:
    tables = [table for table in GPU_WORK_TABLES.values() if process.has(table)] or ["kernels"]
    last_ns = process.only_process.state.end_ns or 0
    kinds = _WORK_KIND_SQL | {"kernels": _kernel_kind_sql(process)}
    for start, end in slices(process, [*tables, "calls"], "start_ns", TIME_GRAIN):
        work = " UNION ALL ".join(
            f"""SELECT start_ns AS starts, end_ns AS ends, {kinds[table]} AS kinds,
                       coalesce(device, {NONE}) AS devices, coalesce(correlation, {NONE}) AS correlations
                FROM {table} WHERE start_ns < {end} AND end_ns >= {start}"""
            for table in tables
        )
        calls = f"""
            SELECT start_ns AS starts, coalesce(end_ns, greatest(start_ns, {last_ns})) AS ends,
                   {CALL_KIND_SQL} AS kinds, coalesce(correlation, {-LARGEST}) AS correlations,
                   coalesce(stack, {NONE}) AS stacks
            FROM calls
            WHERE NOT nested AND start_ns < {end} AND (end_ns >= {start} OR end_ns IS NULL)"""
        yield TimeSlice(start, end, Work.fetch(process, work), Calls.fetch(process, calls))


def _kernel_kind_sql(process: Profile) -> str:
    """Matching each distinct name once takes a twentieth of the time of matching every row."""
    names = process.rows("SELECT DISTINCT name FROM kernels WHERE name NOT NULL")
    communicating = [name for (name,) in names if re.match(COMMUNICATION_KERNEL, name)]
    return f"(name IN ({literals(communicating)}))::TINYINT" if communicating else "0::TINYINT"
