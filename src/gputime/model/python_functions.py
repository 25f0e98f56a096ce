"""Finds the user's function around a launch in torch.profiler's stacks, which are stored as ranges."""

import numpy as np

from gputime.frameworks import pytorch
from gputime.frameworks.whose_code import is_library_file
from gputime.model.events import NONE, Ranges
from gputime.model.labels import RangeLabel
from gputime.model.run import ProcessModel
from gputime.model.source_lines import Place
from gputime.profile.columns import LARGEST, Numbers


def function_place(label: RangeLabel) -> Place | None:
    """Returns the function that a range stands for, if it is one of the user's."""
    match = pytorch.PYTHON_FUNCTION_RANGE.fullmatch(label.name) if label.kind == "python" else None
    if not match or is_library_file(match["file"]):
        return None
    return Place(match["file"], int(match["line"]), match["function"])


def functions_at(process: ProcessModel, times: Numbers, threads: Numbers) -> Numbers:
    """Returns the label code of the user's innermost function at each time and thread, or NONE."""
    found = np.full(len(times), NONE)
    known = times[times < LARGEST]
    if process.profile.invocations or not len(known) or not process.profile.has("ranges"):
        return found
    ranges = process.ranges(int(known.min()), int(known.max()))
    is_function = process.reader.range_labels.column(_is_users_function)[ranges.labels]
    ranges = ranges[is_function & (ranges.ends < LARGEST)]
    for thread in np.unique(ranges.threads).tolist():
        moments, functions = _changes(ranges[ranges.threads == thread])
        rows = threads == thread
        found[rows] = functions[np.searchsorted(moments, times[rows], "right") - 1]
    return found


def _is_users_function(label: RangeLabel) -> bool:
    return function_place(label) is not None


def _changes(ranges: Ranges) -> tuple[Numbers, Numbers]:
    """Returns the times at which the innermost running function changes, and the new function."""
    ranges = ranges[np.lexsort((-ranges.ends, ranges.starts))]
    never = LARGEST + 2
    changes, running = [(-never, NONE)], [(never, NONE)]
    rows = zip(ranges.starts.tolist(), ranges.ends.tolist(), ranges.labels.tolist(), strict=True)
    for start, end, function in [*rows, (never - 1, never, NONE)]:
        while running[-1][0] <= start:
            ended = max(running.pop()[0], changes[-1][0])
            changes.append((ended, running[-1][1]))
        running.append((end, function))
        changes.append((start, function))
    moments, functions = np.array(changes, np.int64).T
    return moments, functions
