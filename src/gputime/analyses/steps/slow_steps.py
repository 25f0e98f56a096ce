"""Finds the steps that took much longer than the others, and what the slowest spent the time on."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from gputime.analyses.steps.per_step import calls_per_step, work_per_step
from gputime.analyses.sweep.summary import ProcessSummary
from gputime.analyses.time.accounting import DeviceTime
from gputime.analyses.totals.reducers import Tables
from gputime.model.source_lines import Place
from gputime.model.steps import Steps

_SLOW, _DEVIATIONS = 1.25, 5
_NOTABLE = 0.01  # of all the steps' time
_LISTED = 10
# These last as long as the GPU's work does, so they cannot explain why it was idle.
_WAITING_KINDS = ("wait", "copy")


@dataclass(frozen=True)
class SlowSteps:
    count: int
    numbers: list[int]  # the first few
    slowest: int
    slowest_ns: int
    # What most of the slowest step's excess went to: "gpu", "cuda_call" or "cpu". None if nothing stands out.
    cause: str | None = None
    extra_ns: int | None = None
    name: str | None = None  # of the kernel, copy or call that grew most
    line_before: Place | None = None  # the launches around the longest wait for the CPU
    line_after: Place | None = None


def slow_steps(
    process: ProcessSummary, steps: Steps, usual: Tables, time: DeviceTime
) -> SlowSteps | None:
    """`usual` and `time` cover the counted steps."""
    numbers = np.flatnonzero(steps.counted)
    ns = steps.durations[numbers]
    median = np.median(ns)
    is_slow = ns > max(_SLOW * median, median + _DEVIATIONS * np.median(np.abs(ns - median)))
    if (ns[is_slow] - median).sum() < max(1, _NOTABLE * ns.sum()):
        return None
    slowest = int(numbers[ns.argmax()])
    found = SlowSteps(
        int(is_slow.sum()), numbers[is_slow][:_LISTED].tolist(), slowest, int(ns.max())
    )
    # Totals give only means, so the slowest step is compared with the mean of the others.
    enough_ns = (ns.max() - (ns.sum() - ns.max()) / (len(ns) - 1)) / 2
    own = Tables.in_steps(process.model, steps.chosen(slowest, slowest))

    def growth(mine: dict[str, int], everyones: dict[str, int]) -> Counter[str]:
        return Counter(
            {
                name: mine.get(name, 0) - (ns - mine.get(name, 0)) // (len(numbers) - 1)
                for name, ns in everyones.items()
            }
        )

    work = growth(
        *({row.name: row.ns for row in work_per_step(each.work, 1)} for each in (own, usual))
    )
    if work.total() >= enough_ns:
        name, most_ns = work.most_common(1)[0]
        return replace(
            found,
            cause="gpu",
            extra_ns=work.total(),
            name=name if 2 * most_ns >= work.total() else None,
        )

    start_ns, end_ns = steps.edges[slowest : slowest + 2].tolist()
    gaps = [each.longest for each in time.single_gaps if start_ns <= each.longest.start_ns < end_ns]
    if (idle_ns := sum(each.ns for each in gaps)) >= enough_ns:
        longest, sources = max(gaps), process.model.run.sources
        before, after = (
            sources.place(process.model.number, each)
            for each in (longest.stack_before, longest.stack_after)
        )
        return replace(found, cause="cpu", extra_ns=idle_ns, line_before=before, line_after=after)

    calls = growth(
        *({row.name: row.ns for row in calls_per_step(each.calls, 1)} for each in (own, usual))
    )
    waits = {label.name for label in usual.calls.labels.values() if label.kind in _WAITING_KINDS}
    for name, extra_ns in calls.most_common():
        if name not in waits and extra_ns >= enough_ns:
            return replace(found, cause="cuda_call", extra_ns=extra_ns, name=name)
    return found
