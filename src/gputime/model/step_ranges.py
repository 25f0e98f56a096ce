"""Finds the range with which a program marks its own steps."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputime.frameworks import pytorch, vendor_libraries, xla
from gputime.model.arrays import no_numbers
from gputime.model.coverage import Coverage
from gputime.model.events import Ranges
from gputime.model.groups import Groups
from gputime.model.labels import RangeLabel
from gputime.model.run import ProcessModel
from gputime.profile.columns import LARGEST, Numbers

FEWEST_STEPS = 3
_MOST_CANDIDATES = 100
# Of "epoch" and the "step" inside it, the second is wanted; of "step" and "forward", the first.
_NEARLY_AS_LONG = 0.75
_SMALLEST_FILL = 0.7  # of the time from the first GPU work to the last
_STEP_NAME = re.compile(
    rf"(\w*[ _])?(step|iter|iteration|frame)|{pytorch.STEP_RANGE}", re.IGNORECASE
)
_SEPARATORS = " \t\n\r\f#:_=-"


class StepRanges(NamedTuple):
    name: str  # without its number
    starts: Numbers
    end_ns: int  # of the last one
    is_a_librarys: bool


def find_step_ranges(process: ProcessModel, coverage: Coverage) -> StepRanges | None:
    """Returns the range that is most like a step, or None. One that is named as a step may occur only once.

    Only the longest recording window is searched, since steps are missing between windows. With
    `--range` none are missing, and another tool's windows hold whole steps, so then all are searched.
    """
    stretches = coverage.stretches
    if not (len(stretches) and process.profile.has("ranges") and process.profile.has("gpu_work")):
        return None
    longest = (stretches.ends - stretches.starts).argmax()
    first, last = (
        (0, -1)
        if process.profile.options.range or not process.profile.invocations
        else (longest, longest)
    )
    start_ns, end_ns = int(stretches.starts[first]), int(stretches.ends[last])
    if not (chosen := _repeated_range(process, start_ns, end_ns)):
        return None
    name, thread = chosen
    labels = process.reader.range_labels.labels
    pieces = []
    for ranges in _candidates(process, start_ns, end_ns):
        codes = [code for code in np.unique(ranges.labels).tolist() if _stem(labels[code]) == name]
        pieces.append(ranges[np.isin(ranges.labels, codes) & (ranges.threads == thread)])
    own = Ranges.joined(pieces).in_order()
    domain = labels[own.labels[0]].domain
    is_a_librarys = domain == xla.RANGE_DOMAIN or domain in vendor_libraries.RANGE_DOMAINS
    return StepRanges(name, own.starts, int(own.ends[-1]), is_a_librarys)


def likely_step_starts(process: ProcessModel, from_ns: int, until_ns: int) -> Numbers:
    """Returns the starts, in this span, of the ranges that `find_step_ranges` is likely to choose from."""
    if not process.profile.has("ranges"):
        return no_numbers()
    labels = process.reader.range_labels
    ranges = process.ranges(from_ns, until_ns)
    ranges = ranges[labels.column(_may_be_step)[ranges.labels]]
    stems = labels.column(_stem_id, np.int64)[ranges.labels]
    ns = np.minimum(ranges.ends, until_ns) - np.maximum(ranges.starts, from_ns)
    filled = Groups.of({"stem": stems}, {"ns": ns})
    is_likely = labels.column(_is_named_as_a_step)[ranges.labels]
    if not is_likely.any():
        is_likely = np.isin(
            stems, filled["stem"][2 * filled["ns"] >= _SMALLEST_FILL * (until_ns - from_ns)]
        )
    return np.unique(ranges.starts[is_likely & (ranges.starts >= from_ns)])


def _repeated_range(process: ProcessModel, start_ns: int, end_ns: int) -> tuple[str, int] | None:
    """Returns the name, without its number, and the thread of the range that is most like a step."""
    counts: Counter[tuple[str, int]] = Counter()
    total_ns: Counter[tuple[str, int]] = Counter()
    for ranges in _candidates(process, start_ns, end_ns):
        groups = Groups.of(
            {"label": ranges.labels, "thread": ranges.threads},
            {"count": None, "ns": ranges.durations()},
        )
        for label, thread, count, ns in groups.rows("label", "thread", "count", "ns"):
            key = _stem(process.reader.range_labels.labels[label]), thread
            counts[key] += count
            total_ns[key] += ns
    repeated = [key for key, count in counts.items() if count >= FEWEST_STEPS]
    repeated = sorted(repeated, key=lambda key: (-total_ns[key], key))[:_MOST_CANDIDATES]
    named = [key for key in repeated if _STEP_NAME.fullmatch(key[0])]
    # Under any other name, it must fill most of the time: a part of a step repeats too.
    enough_ns = _NEARLY_AS_LONG * max((total_ns[key] for key in repeated), default=0)
    enough_ns = max(enough_ns, _SMALLEST_FILL * (end_ns - start_ns))
    candidates = named or [key for key in repeated if total_ns[key] >= enough_ns]
    candidates = candidates or sorted(key for key in counts if _STEP_NAME.fullmatch(key[0]))
    return max(candidates, key=counts.__getitem__, default=None)


def _candidates(process: ProcessModel, start_ns: int, end_ns: int) -> Iterator[Ranges]:
    for ranges in process.reader.each_file(
        Ranges,
        process.number,
        ["ranges"],
        lambda file: file.first_start_ns < end_ns and file.last_end_ns > start_ns,
    ):
        is_inside = (ranges.starts < end_ns) & (ranges.ends > start_ns) & (ranges.ends < LARGEST)
        yield ranges[is_inside & process.reader.range_labels.column(_may_be_step)[ranges.labels]]


def _may_be_step(label: RangeLabel) -> bool:
    is_users = label.kind in ("push", "start") and not label.is_operator
    # Of the ranges in XLA's own traces, most are chores that merely recur with the step.
    if label.domain == xla.RANGE_DOMAIN and not label.name.startswith("Xla"):
        return False
    return is_users or label.name.startswith(pytorch.STEP_RANGE)


def _stem(label: RangeLabel) -> str:
    """Returns `ProfilerStep` for `ProfilerStep#12`."""
    stem = label.name.rstrip("0123456789")
    return stem if stem == label.name else stem.rstrip(_SEPARATORS)


def _stem_id(label: RangeLabel) -> int:
    return hash(_stem(label))


def _is_named_as_a_step(label: RangeLabel) -> bool:
    return bool(_STEP_NAME.fullmatch(_stem(label)))
