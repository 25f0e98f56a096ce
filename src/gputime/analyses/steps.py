"""Finds the range that a program repeats, and where its warm-up ends."""

import re
from dataclasses import dataclass

import numpy as np

from gputime.profile.database import literal
from gputime.profile.profile import Profile

_FEWEST_STEPS = 3
_SLOWER_THAN_STEADY = 1.25
# Of "epoch" and the "step" inside it, the second is wanted; of "step" and "forward", the first.
_NEARLY_AS_LONG = 0.75
_IS_CANDIDATE = """(kind IN ('push', 'start') AND NOT regexp_matches(name, '(op_id|seq) = ')
                    OR name LIKE 'ProfilerStep%')"""
_SMALLEST_FILL = 0.7  # of the time from the first GPU work to the last
_STEP_NAME = re.compile(r"(\w*[ _]|Profiler)?(step|iter|iteration|frame)", re.IGNORECASE)
_NUMBERLESS = r"regexp_replace(name, '[\s#:_=-]*[0-9]+$', '')"  # ProfilerStep#12


@dataclass(frozen=True)
class Steps:
    """A step lasts until the next begins, so that what lies between them is counted."""

    name: str
    count: int
    warm_up_steps: int
    warm_up_ns: int
    step_ns: int  # the mean, after the warm-up
    steady_start_ns: int
    steady_end_ns: int


def find_steps(process: Profile, active_start_ns: int, active_end_ns: int) -> Steps | None:
    if not process.has("ranges"):
        return None
    own = f"FROM ranges WHERE {_IS_CANDIDATE} AND end_ns > {active_start_ns} AND start_ns < {active_end_ns}"
    repeated = process.rows(
        f"""
        SELECT {_NUMBERLESS} AS stem, thread, sum(n), sum(ns) FROM (
            SELECT name, thread, count(*) AS n, sum(end_ns - start_ns) AS ns
            {own} GROUP BY ALL)
        GROUP BY ALL HAVING sum(n) >= {_FEWEST_STEPS} ORDER BY 4 DESC, 1 LIMIT 100
        """
    )
    named = [each for each in repeated if _STEP_NAME.fullmatch(each[0])]
    # Under any other name, it must fill most of the time: a part of a step repeats too.
    enough_ns = _NEARLY_AS_LONG * max((each[3] for each in repeated), default=0)
    enough_ns = max(enough_ns, _SMALLEST_FILL * (active_end_ns - active_start_ns))
    if not (candidates := named or [each for each in repeated if each[3] >= enough_ns]):
        return None
    name, thread, *_ = max(candidates, key=lambda each: int(each[2]))
    starts = process.arrays(
        f"""
        SELECT start_ns {own} AND {_NUMBERLESS} = {literal(name)}
        AND thread IS NOT DISTINCT FROM {literal(thread)} ORDER BY start_ns
        """
    )["start_ns"]

    periods = np.diff(starts)
    # The mean too, since a host that runs ahead of the GPU takes its steps in bursts.
    later = periods[len(periods) // 2 :]
    warm_up = int(np.argmax(periods <= _SLOWER_THAN_STEADY * max(np.median(later), later.mean())))
    steps = _after_warm_up(process, name, [*starts.tolist(), active_end_ns], warm_up)
    # A host that is far ahead may take its first steps more slowly, and the GPU never notice.
    if warm_up and steps.warm_up_ns < warm_up * steps.step_ns / 2:
        return _after_warm_up(process, name, [*starts.tolist(), active_end_ns], 0)
    return steps


def _after_warm_up(process: Profile, name: str, edges: list[int], warm_up: int) -> Steps:
    """The edges are the start of each step, and the end of the last."""
    periods = len(edges) - 2
    start_ns, end_ns = edges[warm_up], edges[-2]
    # A host that runs ahead takes its steps early. An excerpt cuts its first and last steps short.
    first, last = (
        _first_kernel_ns(process, *edges[step : step + 2]) for step in (warm_up, periods)
    )
    if first is not None and last is not None and first < last and not process.manifest.is_excerpt:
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


def _first_kernel_ns(process: Profile, start_ns: int, end_ns: int) -> int | None:
    """Of those that were launched in this time."""
    low, high = process.row(
        f"""
        SELECT min(correlation), max(correlation) FROM calls
        WHERE start_ns >= {start_ns} AND start_ns < {end_ns}
        """
    )
    launched = f"correlation BETWEEN {literal(low)} AND {literal(high)}"
    first_ns: int | None = process.row(f"SELECT min(start_ns) FROM kernels WHERE {launched}")[0]
    return first_ns
