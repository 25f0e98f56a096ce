"""The few numbers that decide the origin of a piece of GPU work, by which work is added up."""

from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np

from gputime.model.arrays import one_of_each
from gputime.model.enclosing import function_place, functions_at
from gputime.model.events import NONE
from gputime.model.labels import RangeLabel
from gputime.model.origins import Origin
from gputime.model.run import ProcessModel
from gputime.model.slices import TimeSlice
from gputime.profile.columns import Numbers

ORIGIN_KEYS = ("launcher", "stack", "replay_stack", "function", "operator")


class Launcher(IntEnum):
    UNKNOWN = 0  # no call was recorded for the work
    THREAD = 1
    BACKWARD_THREAD = 2


def origin_keys(time_slice: TimeSlice) -> dict[str, Numbers]:
    """Returns ORIGIN_KEYS for each row of the slice's work. The last two are codes of ranges' labels."""
    process, work, launches = time_slice.process, time_slice.work, time_slice.launches
    launchers = launches.is_known.astype(np.int8)
    if process.backward_threads:
        launchers[np.isin(launches.threads, process.backward_threads)] = Launcher.BACKWARD_THREAD
    return {
        "launcher": launchers,
        "stack": time_slice.stacks,
        "replay_stack": np.where(work.stacks == NONE, NONE, launches.stacks),
        "function": functions_at(process, launches.starts, launches.threads),
        "operator": time_slice.operators,
    }


def origin_of(
    process: ProcessModel,
    keys: Sequence[int],
    labels: Mapping[int, RangeLabel] | Sequence[RangeLabel],
) -> Origin:
    launcher, stack, replay_stack, function, operator = keys
    origin = process.origins.of(
        stack,
        replay_stack,
        None if operator == NONE else labels[operator],
        on_backward_thread=launcher == Launcher.BACKWARD_THREAD,
    )
    return origin if function == NONE else origin._replace(line=function_place(labels[function]))


def origins_in(
    time_slice: TimeSlice, rows: Numbers | slice = slice(None)
) -> tuple[list[Origin], Numbers]:
    """Returns the distinct origins of these rows of the slice's work, and for each row the position of its own."""
    if not len(time_slice.work):
        return [], np.empty(0, np.int64)
    process, keys = time_slice.process, [each[rows] for each in origin_keys(time_slice).values()]
    examples, positions = one_of_each(keys)
    labels = process.reader.range_labels.labels
    distinct = zip(*(column[examples].tolist() for column in keys), strict=True)
    return [origin_of(process, each, labels) for each in distinct], positions
