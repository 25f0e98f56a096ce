"""Finds the range that a program repeats, and where its warm-up ends."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gputime.frameworks import pytorch
from gputime.model.coverage import Coverage
from gputime.model.events import NO_CORRELATION, Calls, Ranges, Work
from gputime.model.groups import Groups
from gputime.model.labels import RangeLabel
from gputime.model.run import ProcessModel
from gputime.profile.columns import LARGEST

_FEWEST_STEPS = 3
_MOST_CANDIDATES = 100
_SLOWER_THAN_STEADY = 1.25
# Of "epoch" and the "step" inside it, the second is wanted; of "step" and "forward", the first.
_NEARLY_AS_LONG = 0.75
_SMALLEST_FILL = 0.7  # of the time from the first GPU work to the last
_STEP_NAME = re.compile(
    rf"(\w*[ _])?(step|iter|iteration|frame)|{pytorch.STEP_RANGE}", re.IGNORECASE
)
_SEPARATORS = " \t\n\r\f#:_=-"


@dataclass(frozen=True)
class Steps:
    """A step lasts until the next begins, so that what lies between two is counted."""

    name: str
    count: int
    warm_up_steps: int
    warm_up_ns: int
    step_ns: int  # the mean, after the warm-up
    steady_start_ns: int
    steady_end_ns: int


def find_steps(process: ProcessModel, coverage: Coverage) -> Steps | None:
    """Returns the steps of the program's main loop, found from a range that repeats, or None.

    Only the longest recording window is searched, since steps are missing between windows. With
    `--range` none are missing, so all windows are searched.
    """
    stretches = coverage.stretches
    if not (len(stretches) and process.profile.has("ranges") and process.profile.has("gpu_work")):
        return None
    longest = (stretches.ends - stretches.starts).argmax()
    first, last = (0, -1) if process.profile.options.range else (longest, longest)
    start_ns, end_ns = int(stretches.starts[first]), int(stretches.ends[last])
    if not (chosen := _repeated_range(process, start_ns, end_ns)):
        return None
    name, thread = chosen
    labels = process.reader.range_labels.labels
    pieces = []
    for ranges in _candidates(process, start_ns, end_ns):
        codes = [code for code in np.unique(ranges.labels).tolist() if _stem(labels[code]) == name]
        pieces.append(ranges.starts[np.isin(ranges.labels, codes) & (ranges.threads == thread)])
    starts = np.sort(np.concatenate(pieces))

    periods = np.diff(starts)
    # The mean counts too, since a CPU that runs ahead of the GPU takes its steps in bursts.
    later = periods[len(periods) // 2 :]
    warm_up = int(np.argmax(periods <= _SLOWER_THAN_STEADY * max(np.median(later), later.mean())))
    edges = [*starts.tolist(), end_ns]
    steps = _after_warm_up(process, name, edges, warm_up)
    # A CPU that is far ahead may take its first steps more slowly without the GPU ever noticing.
    if warm_up and steps.warm_up_ns < warm_up * steps.step_ns / 2:
        return _after_warm_up(process, name, edges, 0)
    return steps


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
    repeated = [key for key, count in counts.items() if count >= _FEWEST_STEPS]
    repeated = sorted(repeated, key=lambda key: (-total_ns[key], key))[:_MOST_CANDIDATES]
    named = [key for key in repeated if _STEP_NAME.fullmatch(key[0])]
    # Under any other name, it must fill most of the time: a part of a step repeats too.
    enough_ns = _NEARLY_AS_LONG * max((total_ns[key] for key in repeated), default=0)
    enough_ns = max(enough_ns, _SMALLEST_FILL * (end_ns - start_ns))
    candidates = named or [key for key in repeated if total_ns[key] >= enough_ns]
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
    return is_users or label.name.startswith(pytorch.STEP_RANGE)


def _stem(label: RangeLabel) -> str:
    """Returns `ProfilerStep` for `ProfilerStep#12`."""
    stem = label.name.rstrip("0123456789")
    return stem if stem == label.name else stem.rstrip(_SEPARATORS)


def _after_warm_up(process: ProcessModel, name: str, edges: list[int], warm_up: int) -> Steps:
    """Returns the steps' figures, with the first `warm_up` steps taken as the warm-up.

    `edges` has the start of each step, and then the end of the last.
    """
    periods = len(edges) - 2
    start_ns, end_ns = edges[warm_up], edges[-2]
    # A CPU that runs ahead takes its steps early. An excerpt cuts its first and last steps short.
    first, last = (
        _first_kernel_ns(process, *edges[step : step + 2]) for step in (warm_up, periods)
    )
    if first < last < LARGEST and not process.profile.manifest.is_excerpt:
        start_ns, end_ns = first, last
    return Steps(
        name=name,
        count=periods + 1,
        warm_up_steps=warm_up,
        warm_up_ns=edges[warm_up] - edges[0],
        step_ns=(end_ns - start_ns) // (periods - warm_up),
        steady_start_ns=start_ns,
        steady_end_ns=end_ns,
    )


def _first_kernel_ns(process: ProcessModel, start_ns: int, end_ns: int) -> int:
    """Returns the start of the first kernel that was launched in this span, or LARGEST."""
    low, high, first_ns = LARGEST, -LARGEST, LARGEST
    for calls in process.reader.each_file(
        Calls,
        process.number,
        ["calls"],
        lambda file: file.first_start_ns < end_ns and file.last_start_ns >= start_ns,
    ):
        ids = calls.correlations[slice(*np.searchsorted(calls.starts, (start_ns, end_ns)))]
        ids = ids[ids != NO_CORRELATION]
        low, high = int(ids.min(initial=low)), int(ids.max(initial=high))
    for kernels in process.reader.each_file(
        Work,
        process.number,
        ["kernels"],
        lambda file: (
            low <= high and file.lowest_correlation <= high and file.highest_correlation >= low
        ),
    ):
        is_launched = (kernels.correlations >= low) & (kernels.correlations <= high)
        first_ns = int(kernels.starts[is_launched].min(initial=first_ns))
    return first_ns
