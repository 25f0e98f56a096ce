"""Finds the moment in a long run at which the step time changed for good, and what grew."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from gputime.analyses.history.work import Owner, StepsWork, work_of
from gputime.analyses.steps.scope import StepScope
from gputime.analyses.totals.reducers import Tables
from gputime.profile.columns import LARGEST, Numbers

_SHORTEST_RUN_NS, _FEWEST_STEPS_A_SIDE, _SMALLEST_CHANGE = 10 * 10**9, 20, 0.1
_MOST_BUCKETS, _FEWEST_BUCKETS_A_SIDE = 2000, 10
_MOST_PIECES = 100_000  # that are read on each side


@dataclass(frozen=True)
class StepChange:
    """The times are those of one step."""

    time_ns: int
    before_ns: int
    after_ns: int
    gpu_change_ns: int | None  # None if the work on one side is not known
    layer: str | None  # the innermost that has half of the change
    name: str | None  # of the work that has, if no layer does
    own_change_ns: int | None  # of that layer or work


def step_change(scope: StepScope) -> StepChange | None:
    starts, ns, count = _series(scope)
    if count < 2 * _FEWEST_STEPS_A_SIDE or starts[-1] - starts[0] < _SHORTEST_RUN_NS:
        return None
    width = -(-len(ns) // _MOST_BUCKETS)
    buckets = np.median(ns[: len(ns) // width * width].reshape(-1, width), axis=1)
    least = max(_FEWEST_BUCKETS_A_SIDE, -(-_FEWEST_STEPS_A_SIDE * len(buckets) // count))
    if (split := _split(buckets, least)) is None:
        return None
    time_ns = int(starts[split * width])
    before_ns, after_ns = (round(np.median(each)) for each in (buckets[:split], buckets[split:]))
    before, after = _work(scope, -LARGEST, time_ns), _work(scope, time_ns, LARGEST)
    if not (before and after):
        return StepChange(time_ns, before_ns, after_ns, None, None, None, None)
    if _is_another_unit(before, after, after_ns / before_ns):
        return None
    changes = _changes(before, after)
    gpu_ns = round(after.ns.total() / after.steps - before.ns.total() / before.steps)
    large = [each for each, own in changes.items() if 2 * own / (after_ns - before_ns) >= 1]
    owner = max(large, key=lambda each: (len(each[0] or ""), abs(changes[each])), default=None)
    if not owner:
        return StepChange(time_ns, before_ns, after_ns, gpu_ns, None, None, None)
    return StepChange(time_ns, before_ns, after_ns, gpu_ns, *owner, changes[owner])


def _series(scope: StepScope) -> tuple[Numbers, Numbers, int]:
    """Returns the start and the time of the steady steps, the dropped ones first, and how many they are."""
    steps, profile = scope.steps, scope.process.model.profile
    starts, ns = steps.edges[:-1][steps.counted], steps.durations[steps.counted]
    if not profile.has("past_steps"):
        return starts, ns, steps.count
    past = profile.arrays(
        """SELECT start_ns, total_ns // steps AS ns, steps FROM past_steps
           WHERE steps > 0 AND total_ns > 0 AND start_ns NOT NULL ORDER BY start_ns"""
    )
    width = int(past["steps"].max(initial=1))  # so that recent steps weigh no more than old ones
    means = np.add.reduceat(ns, np.arange(0, len(ns), width))[: len(ns) // width] // width
    return (
        np.concatenate((past["start_ns"], starts[::width][: len(means)])),
        np.concatenate((past["ns"], means)),
        int(past["steps"].sum()) + steps.count,
    )


def _split(values: Numbers, least: int) -> int | None:
    """Returns where the values part best into two levels, if those are clearly apart."""
    if len(values) < 2 * least:
        return None
    # Clipping keeps one long pause from deciding the place.
    logs = np.log(
        np.maximum(
            1,
            np.clip(
                values, *np.quantile(values, [least / 2 / len(values), 1 - least / 2 / len(values)])
            ),
        )
    )
    sizes = np.arange(least, len(values) - least + 1)
    sums = np.cumsum(logs - logs.mean())[sizes - 1]
    split = int(sizes[np.argmax(sums**2 / (sizes * (len(values) - sizes)))])
    low, high = sorted((values[:split], values[split:]), key=np.median)
    are_apart = np.quantile(low, 0.9) < np.quantile(high, 0.1)
    return (
        split
        if are_apart and np.median(high) >= (1 + _SMALLEST_CHANGE) * np.median(low) > 0
        else None
    )


def _work(scope: StepScope, from_ns: int, until_ns: int) -> StepsWork | None:
    model = scope.process.model
    if model.profile.has("past_work"):
        inside = f"FROM past_work WHERE start_ns >= {from_ns} AND end_ns <= {until_ns}"
        (count,) = model.profile.row(
            f"SELECT sum(steps) FROM (SELECT DISTINCT start_ns, steps {inside})"
        )
        if count:
            work = StepsWork(count)
            for layer, name, pieces, ns in model.profile.rows(
                f"SELECT layer, name, coalesce(sum(count), 0), coalesce(sum(gpu_ns), 0) {inside} GROUP BY ALL"
            ):
                work.ns[layer, name], work.counts[layer, name] = ns, pieces
            return work
    steps = scope.steps.between(from_ns, until_ns)
    if not steps.count:
        return None
    wanted = max(
        1, _MOST_PIECES * scope.steps.count // max(1, scope.tables.work.groups.total("count"))
    )
    middle = np.flatnonzero(steps.counted)[max(0, (steps.count - wanted) // 2) :][:wanted]
    steps = replace(steps, counted=np.isin(np.arange(len(steps)), middle))
    return work_of(model, Tables.in_steps(model, steps), steps.count)


def _changes(before: StepsWork, after: StepsWork) -> Counter[Owner]:
    """Returns the change in a step for each name, and for each layer with all that is inside it."""
    changes: Counter[Owner] = Counter()
    for sign, work in ((-1, before), (1, after)):
        for (layer, name), ns in work.ns.items():
            parts = layer.split(" > ") if layer else []
            owners: list[Owner] = [(" > ".join(parts[:n]), None) for n in range(1, len(parts) + 1)]
            for owner in owners or [(None, name)]:
                changes[owner] += sign * ns // work.steps
    return changes


def _is_another_unit(before: StepsWork, after: StepsWork, ratio: float) -> bool:
    """Each stretch of the past finds its own steps, and one may take two rounds of the loop for a step."""
    launches = after.counts.total() * before.steps / max(1, before.counts.total() * after.steps)
    return not 2 / 3 < launches < 3 / 2 and abs(launches - ratio) < _SMALLEST_CHANGE * ratio
