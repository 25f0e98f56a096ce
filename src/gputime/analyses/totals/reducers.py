"""The reducers behind the tables. Each turns a slice into sums that merge with any other slice's."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np
from msgspec import Struct

from gputime.cuda.calls import RUNTIME_LOOK_UPS, START_UP_QUERIES
from gputime.model.events import NONE
from gputime.model.groups import Groups
from gputime.model.labels import CallLabel, Catalogue, Label, RangeLabel, WorkLabel
from gputime.model.origin_keys import origin_keys
from gputime.model.ownership import gpu_time_by_range_name
from gputime.model.run import ProcessModel
from gputime.model.slices import TimeSlice, each_slice
from gputime.model.steps import Steps
from gputime.profile.columns import LARGEST

UNTIMED = LARGEST  # in place of a duration

_T = TypeVar("_T")


class Durations(Struct, frozen=True):
    """How often each duration (`ns`) occurs for each `label`. Such counts merge, and give exact medians."""

    work: Groups
    calls: Groups  # also by whether the call is one of the runtime's `start_up` queries
    ranges: Groups

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        reader = time_slice.process.reader
        work, calls, ranges = time_slice.work, time_slice.calls, time_slice.ranges
        is_early = reader.call_labels.column(_is_start_up_query)[calls.labels] & (
            calls.starts < time_slice.first_work_ns
        )
        start_up = is_early | reader.call_labels.column(_is_look_up)[calls.labels]
        of_calls = Groups.counted(
            label=calls.labels, start_up=start_up.view(np.int8), ns=calls.durations(UNTIMED)
        )
        return cls(
            _with_ids(
                Groups.counted(label=work.labels, ns=work.durations(UNTIMED)), reader.work_labels
            ),
            _with_ids(of_calls, reader.call_labels),
            _with_ids(
                Groups.counted(label=ranges.labels, ns=ranges.durations(UNTIMED)),
                reader.range_labels,
            ),
        )

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(
                Groups.merged([getattr(each, table) for each in parts])
                for table in cls.__struct_fields__
            )
        )


class WorkTotals(Struct, frozen=True):
    labels: dict[int, WorkLabel]
    groups: Groups  # by `device`, `label` and ORIGIN_KEYS, whose ranges are given by id
    sizes: Groups  # of the copies and memsets whose size is known, by `device` and `label`
    scopes: dict[int, RangeLabel]  # the functions and operators

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        process, work, launches = time_slice.process, time_slice.work, time_slice.launches
        is_timed = work.ends < LARGEST
        groups = Groups.of(
            {"device": work.devices, "label": work.labels} | origin_keys(time_slice),
            {
                "count": None,
                "timed": is_timed,
                "ns": work.durations(),
                "elapsed_ns": time_slice.elapsed_ns,
                "launches": launches.is_first,
            },
            (work.starts, work.ends),
        )
        sized = work[work.sizes != NONE]
        sizes = Groups.of(
            {"device": sized.devices, "label": sized.labels},
            {
                "bytes": sized.sizes,
                "timed": sized.ends < LARGEST,
                "timed_bytes": np.where(sized.ends < LARGEST, sized.sizes, 0),
            },
        )
        labels, ranges = process.reader.work_labels, process.reader.range_labels
        scopes = np.concatenate((groups["function"], groups["operator"]))
        with_ids = _with_ids(groups, labels)
        for key in ("function", "operator"):
            with_ids = with_ids.with_key(key, np.append(ranges.ids, NONE)[groups[key]])
        return cls(
            labels.by_id(groups["label"]),
            with_ids,
            _with_ids(sizes, labels),
            ranges.by_id(scopes[scopes != NONE]),
        )

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls(
            _united(each.labels for each in parts),
            Groups.merged([each.groups for each in parts]),
            Groups.merged([each.sizes for each in parts]),
            _united(each.scopes for each in parts),
        )

    def on(self, device: int) -> Self:
        groups, sizes = (each.where(each["device"] == device) for each in (self.groups, self.sizes))
        return type(self)(
            {id: self.labels[id] for id in set(groups["label"].tolist())},
            groups,
            sizes,
            self.scopes,
        )

    def where(self, test: Callable[[WorkLabel], object]) -> Self:
        labels = {id: label for id, label in self.labels.items() if test(label)}
        return type(self)(
            labels,
            self.groups.among("label", labels),
            self.sizes.among("label", labels),
            self.scopes,
        )


class Failure(NamedTuple):
    start_ns: int
    end_ns: int
    correlation: int
    stack: int


class CallTotals(Struct, frozen=True):
    labels: dict[int, CallLabel]
    groups: Groups  # by `label` and `stack`
    first_failures: dict[int, Failure]  # for each label that has an error

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        calls, labels = time_slice.calls, time_slice.process.reader.call_labels
        groups = Groups.of(
            {"label": calls.labels, "stack": calls.stacks},
            {"count": None, "ns": calls.durations()},
            (calls.starts, calls.ends),
        )
        failed = calls[labels.column(_has_failed)[calls.labels] & (calls.starts < LARGEST)]
        first = failed[np.unique(failed.labels, return_index=True)[1]]
        columns = (
            labels.ids[first.labels],
            first.starts,
            first.ends,
            first.correlations,
            first.stacks,
        )
        failures = {
            id: Failure(*rest)
            for id, *rest in zip(*(each.tolist() for each in columns), strict=True)
        }
        return cls(labels.by_id(groups["label"]), _with_ids(groups, labels), failures)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        failures = [failure for each in parts for failure in each.first_failures.items()]
        return cls(
            _united(each.labels for each in parts),
            Groups.merged([each.groups for each in parts]),
            dict(sorted(failures, reverse=True)),  # so that the earliest is written last
        )

    def where(self, test: Callable[[CallLabel], object]) -> Groups:
        return self.groups.among("label", [id for id, label in self.labels.items() if test(label)])


class RangeTotals(Struct, frozen=True):
    labels: dict[int, RangeLabel]
    ended: Groups  # the `count` and the `ns` of the ranges that ended, by `label`
    gpu_time: Groups  # the `ns` of the work that they launched, by the id of their `name`
    # By the same ids: those that were open while a graph was captured.
    captured: dict[int, RangeLabel]

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        process, labels = time_slice.process, time_slice.process.reader.range_labels
        ended = time_slice.ranges[time_slice.ranges.durations(unknown=-1) >= 0]
        work, launches = time_slice.work, time_slice.launches
        names, ns, captured = gpu_time_by_range_name(process, work, launches)
        return cls(
            labels.by_id(time_slice.ranges.labels),
            _with_ids(
                Groups.of({"label": ended.labels}, {"count": None, "ns": ended.durations()}), labels
            ),
            Groups.of({"name": names}, {"ns": ns}),
            captured,
        )

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls(
            _united(each.labels for each in parts),
            Groups.merged([each.ended for each in parts]),
            Groups.merged([each.gpu_time for each in parts]),
            _united(each.captured for each in parts),
        )


class Tables(Struct, frozen=True):
    """The totals that are also given for each step."""

    work: WorkTotals
    calls: CallTotals
    ranges: RangeTotals

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        return cls(WorkTotals.of(time_slice), CallTotals.of(time_slice), RangeTotals.of(time_slice))

    @classmethod
    def in_steps(cls, process: ProcessModel, steps: Steps) -> Self:
        """Reads the counted steps, of which there must be one. The sweep has a quicker way for long runs."""
        spans = steps.on_gpu, steps.on_cpu
        first, last = np.flatnonzero(steps.counted)[[0, -1]]
        edges = np.concatenate((steps.edges[[first, last + 1]], steps.cpu_edges[[first, last + 1]]))
        totals = None
        for time_slice in each_slice(process, int(edges.min()), int(edges.max())):
            part = cls.of(time_slice.only(*spans))
            totals = cls.merged([totals, part]) if totals else part
        assert totals
        return totals

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls(
            WorkTotals.merged([each.work for each in parts]),
            CallTotals.merged([each.calls for each in parts]),
            RangeTotals.merged([each.ranges for each in parts]),
        )


def _with_ids(groups: Groups, catalogue: Catalogue[Label]) -> Groups:
    return groups.with_key("label", catalogue.ids[groups["label"]])


def _united(dictionaries: Iterable[dict[int, _T]]) -> dict[int, _T]:
    united: dict[int, _T] = {}
    for each in dictionaries:
        united |= each
    return united


def _is_start_up_query(label: CallLabel) -> bool:
    return label.name in START_UP_QUERIES


def _is_look_up(label: CallLabel) -> bool:
    return label.name in RUNTIME_LOOK_UPS


def _has_failed(label: CallLabel) -> bool:
    return label.error is not None
