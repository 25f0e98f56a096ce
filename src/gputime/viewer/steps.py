"""The steps as the page shows them: the one to open on, and a chart of them all."""

from typing import Any

import numpy as np

from gputime.analyses.steps.scope import StepScope, step_scope
from gputime.analyses.sweep.process_sweep import EVERYTHING
from gputime.analyses.sweep.summary import Summary, summarise
from gputime.model.steps import StepKind, Steps
from gputime.profile.profile import Profile

_MOST_BARS = 600


def summary_of(profile: Profile) -> Summary:
    return summarise(profile, EVERYTHING)


def scope_of(summary: Summary) -> StepScope | None:
    """Returns the steps that the default report is about."""
    return None if summary.model.profile.has("metrics") else step_scope(summary, None, None)


def typical_step(steps: Steps) -> int:
    counted = np.flatnonzero(steps.counted)
    return int(counted[np.argsort(steps.durations[counted], kind="stable")[len(counted) // 2]])


def step_span(steps: Steps, number: int) -> tuple[int, int]:
    return int(steps.edges[number]), int(steps.edges[number + 1])


def step_chart(steps: Steps) -> list[dict[str, Any]]:
    """Returns a bar for each step. In a long run, a bar stands for several and shows the slowest."""
    width, bars = -(-len(steps) // _MOST_BARS), []
    for first in range(0, len(steps), width):
        own = steps.durations[first : first + width]
        slowest = first + int(own.argmax())
        bars.append(
            {
                "step": slowest,
                "span": step_span(steps, slowest),
                "kind": str(StepKind(steps.kinds[slowest])),
                "count": len(own),
                "median_ns": int(np.median(own)),
                "end_ns": int(steps.edges[first + len(own)]),
            }
        )
    return bars
