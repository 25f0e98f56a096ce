"""Finds the operator around a launch, and the Python function where a source has no stacks."""

from collections.abc import Callable

import numpy as np

from gputime.frameworks import pytorch, xla
from gputime.frameworks.pytorch_flops import INNER_OPERATORS
from gputime.frameworks.whose_code import is_library_file
from gputime.model.arrays import distinct
from gputime.model.events import NONE
from gputime.model.labels import RangeLabel
from gputime.model.run import ProcessModel
from gputime.model.source_lines import Place
from gputime.profile.columns import LARGEST, Numbers
from gputime.profile.nesting import Nesting


def function_place(label: RangeLabel) -> Place | None:
    """Returns the function that a range stands for, if it is one of the user's."""
    match = pytorch.PYTHON_FUNCTION_RANGE.fullmatch(label.name) if label.kind == "python" else None
    if not match or is_library_file(match["file"]):
        return None
    return Place(match["file"], int(match["line"]), match["function"])


def functions_at(process: ProcessModel, times: Numbers, threads: Numbers) -> Numbers:
    """Returns the label code of the user's innermost function at each of these calls, or NONE.

    This applies only to torch.profiler traces that an earlier release imported, which stored functions
    as ranges and had no stacks.
    """
    if process.profile.invocations or process.profile.has("frames"):
        return np.full(len(times), NONE)
    return _innermost(process, times, threads, _is_users_function)


def operators_at(process: ProcessModel, times: Numbers, threads: Numbers) -> Numbers:
    """Returns the label code of the innermost operator around each of these calls, or NONE."""
    return _innermost(process, times, threads, _is_operator)


def _innermost(
    process: ProcessModel, times: Numbers, threads: Numbers, is_wanted: Callable[[RangeLabel], bool]
) -> Numbers:
    found = np.full(len(times), NONE)
    if not process.profile.has("ranges") or not len(known := times[times < LARGEST]):
        return found
    ranges = process.ranges(int(known.min()), int(known.max()))
    ranges = ranges[process.reader.range_labels.column(is_wanted)[ranges.labels]]
    for thread in distinct(ranges.threads).tolist():
        own = ranges[ranges.threads == thread]
        rows = np.flatnonzero((threads == thread) & (times < LARGEST))
        inside = Nesting(own.starts, own.ends).innermost(times[rows])
        found[rows] = np.append(own.labels, NONE)[inside]
    return found


def _is_users_function(label: RangeLabel) -> bool:
    return function_place(label) is not None


def _is_operator(label: RangeLabel) -> bool:
    if label.kind == "operator" or label.is_operator:
        return not (
            label.name.startswith(pytorch.STEP_RANGE) or INNER_OPERATORS.fullmatch(label.name)
        )
    return xla.is_operation(label.domain, label.name)
