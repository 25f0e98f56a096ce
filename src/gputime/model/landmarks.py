"""The few events from which coverage follows, picked out of each slice."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from gputime.frameworks import xla
from gputime.model.arrays import distinct
from gputime.model.events import CallKind, Events, Spans
from gputime.model.intervals import Intervals
from gputime.model.labels import CallLabel, RangeLabel
from gputime.model.recording_windows import WindowActivity
from gputime.model.slices import TimeSlice
from gputime.profile.columns import LARGEST

_PAUSES = ("profiler", "JIT compilation", "module loading", "counters")
_LONGEST_TRIAL_PAUSE_NS = 10_000_000  # between two calls of one trial of an autotuner


class Landmarks(Struct, frozen=True):
    """A reducer. Merging a span twice changes nothing, so a span may come from every slice that it overlaps."""

    first_work_ns: dict[int, int]  # by device
    last_work_ns: dict[int, int]
    windows: WindowActivity
    spans: dict[str, Spans]  # by what happened in them: one of _PAUSES, or a name that `of` gives
    # The time of each call that begins (True) or ends a graph capture.
    captures: list[tuple[int, bool]]

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        reader = time_slice.process.reader
        work = time_slice.work[time_slice.work.ends < LARGEST]
        by_device = {
            device: work[work.devices == device] for device in distinct(work.devices).tolist()
        }

        overheads, ranges, calls = (
            time_slice.running_overheads,
            time_slice.running_ranges,
            time_slice.calls,
        )
        pauses = reader.range_labels.column(_pause_number, np.int8)[overheads.labels]
        chosen: dict[str, Events] = {
            name: overheads[pauses == place] for place, name in enumerate(_PAUSES) if len(pauses)
        }
        chosen["compiling"] = ranges[reader.range_labels.column(is_compilation)[ranges.labels]]
        if time_slice.process.profile.invocations:
            chosen["watching"] = ranges[reader.range_labels.column(_is_operator)[ranges.labels]]
        chosen["loading calls"] = calls[time_slice.call_kinds(calls) == CallKind.LOAD]
        spans = {
            name: each[each.ends < LARGEST].union() for name, each in chosen.items() if len(each)
        }
        if len(stacks := time_slice.process.autotuner_stacks):
            trials = calls[np.isin(calls.stacks, stacks) & (calls.durations(unknown=-1) >= 0)]
            spans["trials"] = Intervals.union_of(
                trials.starts, trials.ends + _LONGEST_TRIAL_PAUSE_NS
            )

        captures = calls[
            reader.call_labels.column(_is_capture)[calls.labels] & (calls.starts < LARGEST)
        ]
        begins = reader.call_labels.column(_begins_capture)[captures.labels]
        return cls(
            {device: int(each.starts[0]) for device, each in by_device.items()},
            {device: int(each.ends.max()) for device, each in by_device.items()},
            WindowActivity.of(time_slice),
            {name: Spans(each.starts, each.ends).copied() for name, each in spans.items()},
            list(zip(captures.starts.tolist(), begins.tolist(), strict=True)),
        )

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        devices = {device for each in parts for device in each.first_work_ns}
        names = {name for each in parts for name in each.spans}
        unions = {name: Intervals.joined(*(each.time_in(name) for each in parts)) for name in names}
        return cls(
            {
                device: min(each.first_work_ns.get(device, LARGEST) for each in parts)
                for device in devices
            },
            {
                device: max(each.last_work_ns.get(device, -LARGEST) for each in parts)
                for device in devices
            },
            WindowActivity.merged([each.windows for each in parts]),
            {name: Spans(each.starts, each.ends) for name, each in unions.items()},
            [capture for each in parts for capture in each.captures],
        )

    def time_in(self, *names: str) -> Intervals:
        own = (self.spans[name] for name in names if name in self.spans)
        return Intervals.joined(*(Intervals(each.starts, each.ends) for each in own))

    def autotuning(self) -> Intervals:
        """Returns the spans in which Triton or torch.compile tried out kernels."""
        padded = self.time_in("trials")
        return (
            Intervals.union_of(padded.starts, padded.ends - _LONGEST_TRIAL_PAUSE_NS)
            if len(padded)
            else padded
        )

    def capturing(self, windows: Spans) -> Intervals:
        """Returns the spans in which a graph was being captured.

        A capture whose start or end was not recorded is cut at the edge of its recording window.
        """

        def window_at(time: int) -> tuple[int, int]:
            row = int(np.searchsorted(windows.starts, time, "right")) - 1
            return (
                (int(windows.starts[row]), int(windows.ends[row]))
                if row >= 0
                else (-LARGEST, LARGEST)
            )

        spans: list[tuple[int, int]] = []
        began: list[int] = []
        for time, begins in sorted(self.captures):
            if begins:
                began.append(time)
            else:
                spans.append((began.pop() if began else window_at(time)[0], time))
        return Intervals.of([*spans, *((time, window_at(time)[1]) for time in began)])


def _pause_number(label: RangeLabel) -> int:
    return _PAUSES.index(label.name) if label.name in _PAUSES else -1


def is_compilation(label: RangeLabel) -> bool:
    return xla.compiled_function(label.domain, label.name) is not None


def _is_operator(label: RangeLabel) -> bool:
    return label.kind == "operator"


def _is_capture(label: CallLabel) -> bool:
    return label.kind == "capture"


def _begins_capture(label: CallLabel) -> bool:
    return "BeginCapture" in label.name
