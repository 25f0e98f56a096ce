"""Describes the steps of the process that has the most GPU work."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gputime.analyses.origins.breakdown import Part
from gputime.analyses.origins.flops import StepFlops
from gputime.analyses.origins.totals import OriginTotal, origin_totals
from gputime.analyses.steps.per_step import (
    StepCall,
    StepRange,
    StepWork,
    calls_per_step,
    ranges_per_step,
    work_per_step,
)
from gputime.analyses.steps.scope import StepScope
from gputime.analyses.steps.slow_steps import SlowSteps, slow_steps
from gputime.analyses.time.accounting import SteadyState, busy_time
from gputime.frameworks.framework import Phase
from gputime.model.intervals import Intervals
from gputime.model.steps import StepKind, Steps
from gputime.profile.columns import LARGEST

_LARGE_SHARE = 0.25


@dataclass(frozen=True)
class SetApart:
    """Steps of one kind that are not counted."""

    count: int
    first: int
    last: int
    mean_ns: int
    name: str | None = None  # of the function or kernel that sets them apart


@dataclass(frozen=True)
class OutsideSteps:
    """Kernels that ran before the first step or after the last, as another loop does."""

    share: float  # of the GPU's kernel time, at least
    name: str  # of the kernel that has the most time outside the counted steps


@dataclass(frozen=True)
class StepCost:
    """Times and counts are the means of one step, except in `whole_run`."""

    process: int
    device: int | None
    range: str | None
    steps: int
    chosen: tuple[int, int] | None  # the first and the last, if the user chose them
    mean_ns: int
    median_ns: int
    min_ns: int
    max_ns: int
    parts: dict[str, int]  # as in the accounting
    phases: dict[str, int] | None  # the busy time by phase, if any phase is known
    warm_up: SetApart | None
    other_work: SetApart | None
    watched: SetApart | None
    slow: SlowSteps | None
    whole_run: dict[str, int]  # start_up, warm_up, steps and shutdown
    flops: StepFlops | None
    gpu: list[StepWork]
    operators: list[Part]
    source_lines: list[Part]
    calls: list[StepCall]
    ranges: list[StepRange]
    has_whole_run: bool = True  # which is not so once --keep-last has dropped its beginning
    is_in_windows: bool = False  # if so, `whole_run` covers only those
    outside_steps: OutsideSteps | None = None  # if that is a large share


def step_cost(scope: StepScope, unfold: bool) -> StepCost:
    process, steps, time, tables = scope.process, scope.steps, scope.time, scope.selected
    steady = time.account.steady_state
    assert steady and time.in_steps
    on_device = scope.tables.work.on(time.device)
    return StepCost(
        process=time.account.process,
        device=time.account.device,
        range=steps.name,
        steps=steps.count,
        chosen=scope.chosen,
        mean_ns=steady.mean_step_ns,
        median_ns=steady.median_step_ns,
        min_ns=steady.min_step_ns,
        max_ns=steady.max_step_ns,
        parts={name: ns // steps.count for name, ns in steady.parts.items()},
        phases=_phases(list(origin_totals(process.model, on_device)), steady),
        warm_up=_set_apart(steps, StepKind.WARM_UP),
        other_work=_set_apart(steps, StepKind.OTHER_WORK, steps.other_work),
        watched=_set_apart(steps, StepKind.WATCHED),
        slow=slow_steps(process, steps, scope.tables, time.in_steps),
        whole_run=_whole_run(steps, process.coverage.wall),
        flops=scope.flops.in_a_step(scope.operator_steps.count, steady.mean_step_ns),
        gpu=work_per_step(tables.work, steps.count),
        operators=scope.breakdown("operator", unfold, by_shape=False).rows,
        source_lines=scope.breakdown("line", unfold).rows,
        calls=calls_per_step(tables.calls, steps.count),
        ranges=ranges_per_step(tables.ranges, steps.count),
        has_whole_run=process.model.state.kept_from_ns is None,
        is_in_windows=len(process.model.windows) > 0,
        outside_steps=_outside_steps(scope, steady),
    )


def _outside_steps(scope: StepScope, steady: SteadyState) -> OutsideSteps | None:
    """The steps that are not counted are taken to be all kernels, which spares reading them again."""
    account, steps = scope.time.account, scope.steps
    inside_ns = steady.parts["kernels"] + int(steps.durations[~steps.counted].sum())
    ns = account.parts["kernels"] - account.autotuning_ns - inside_ns
    if ns <= _LARGE_SHARE * account.parts["kernels"]:
        return None
    by_name: Counter[str] = Counter()
    for sign, work in ((1, scope.process.work), (-1, scope.tables.work)):
        kernels = work.on(scope.time.device).where(lambda label: label.kind == "kernel")
        by_name.update({row.name: sign * row.ns for row in work_per_step(kernels, 1)})
    return OutsideSteps(ns / account.parts["kernels"], by_name.most_common(1)[0][0])


def _phases(totals: Sequence[OriginTotal], steady: SteadyState) -> dict[str, int] | None:
    """Where streams overlap, the phases share the busy time in proportion to their work."""
    ns = dict.fromkeys(Phase, 0)
    for total in totals:
        ns[total.origin.phase] += total.elapsed_ns
    if (all_ns := sum(ns.values())) == ns[Phase.OTHER]:
        return None
    busy_ns = busy_time(steady.parts) // steady.steady_steps
    return {phase.value: busy_ns * own // all_ns for phase, own in ns.items()}


def _set_apart(steps: Steps, kind: StepKind, name: str | None = None) -> SetApart | None:
    if not len(numbers := steps.of_kind(kind)):
        return None
    return SetApart(
        len(numbers), int(numbers[0]), int(numbers[-1]), int(steps.durations[numbers].mean()), name
    )


def _whole_run(steps: Steps, wall: Intervals) -> dict[str, int]:
    edges = np.array([-LARGEST, steps.edges[0], steps.warm_up_end_ns, steps.edges[-1], LARGEST])
    names = ("start_up", "warm_up", "steps", "shutdown")
    return dict(zip(names, np.diff(wall.time_before(edges)).tolist(), strict=True))
