"""Splits the wall time of each process and device into parts that add up to it exactly."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gputime.analyses.time.device_totals import DeviceTotals, Times
from gputime.analyses.time.long_gaps import GapSum, LongGap
from gputime.model.coverage import Coverage
from gputime.model.events import NONE
from gputime.model.run import ProcessModel
from gputime.model.steps import StepKind, Steps
from gputime.profile.columns import LARGEST

# What tracing adds to a launch, from the empty-kernel benchmark.
LAUNCH_OVERHEAD_NS = 1600
BUSY_PARTS = ("kernels", "communication", "copies")
_GRAPH_KERNELS_PER_LAUNCH = 8  # the kernels of a graph cost less than those launched one by one
_WARM_UP_SHARE = 0.05  # of the kernel time


@dataclass(frozen=True)
class SteadyState:
    range: str | None  # None if the steps were found from the launches
    steps: int  # of every kind
    warm_up_steps: int
    warm_up_ns: int
    # The rest describe the steady steps, or those that the user chose.
    step_ns: int
    wall_ns: int
    parts: dict[str, int]
    steady_steps: int
    mean_step_ns: int
    median_step_ns: int
    min_step_ns: int
    max_step_ns: int
    stddev_step_ns: int


@dataclass(frozen=True)
class Account:
    process: int
    device: int | None
    wall_ns: int
    parts: dict[str, int]
    host_waiting_ns: int | None  # while the GPU was busy, so it overlaps the parts
    profiler_ns: int | None  # an estimate; it lies inside the parts
    steady_state: SteadyState | None
    warm_up_idle_ns: int = 0  # of the idle time: pauses before the GPU got going
    compiling_idle_ns: int = 0  # of the idle time, start-up and shutdown: while XLA compiled
    autotuning_ns: int = 0  # of the busy time: the trial runs of XLA, Triton and torch.compile

    @property
    def busy_ns(self) -> int:
        return busy_time(self.parts)


@dataclass(frozen=True)
class DeviceTime:
    """An account, with what the findings need to explain it."""

    account: Account
    totals: DeviceTotals
    active_ns: int
    steady_start_ns: int | None
    in_steps: "DeviceTime | None" = None  # with the totals of only the counted steps
    after_warm_up: tuple[int, int] | None = None  # from then until the end of the last step

    @property
    def device(self) -> int:
        return NONE if self.account.device is None else self.account.device

    def is_warm(self, gap: LongGap) -> bool:
        """Returns whether the gap comes after the warm-up."""
        in_steps = self.steady_start_ns is not None and gap.start_ns >= self.steady_start_ns
        return (
            in_steps
            or gap.compute_before_ns
            >= _WARM_UP_SHARE * self.totals.times.compute_outside_trials
            > 0
        )

    @cached_property
    def single_gaps(self) -> list[GapSum]:
        return self.totals.gaps.long.single.sums()

    @property
    def working_ns(self) -> int:
        """Returns the time from the first GPU work to the last, without compiling and the warm-up's pauses."""
        return self.active_ns - self.account.warm_up_idle_ns - self.totals.times.idle_compiling


def busy_time(parts: Mapping[str, int]) -> int:
    return sum(parts[name] for name in BUSY_PARTS)


def idle_time(parts: Mapping[str, int]) -> int:
    return sum(parts.values()) - busy_time(parts)


def busiest(times: Iterable[DeviceTime]) -> DeviceTime | None:
    return max(times, key=lambda each: each.account.busy_ns, default=None)


def account_for(
    process: ProcessModel,
    coverage: Coverage,
    device: int,
    totals: DeviceTotals,
    steady: tuple[Steps, DeviceTotals] | None,
    profiler_ns: int | None,
) -> DeviceTime:
    wall, own, times = coverage.wall, coverage.devices[device], totals.times
    has_calls = process.profile.has("calls")
    start_up_ns = wall.clipped(-LARGEST, int(own.active.starts.min(initial=LARGEST))).total
    steady_state = _steady_state(steady[0], _parts(steady[1].times, has_calls)) if steady else None
    account = Account(
        process=process.number,
        device=None if device == NONE else device,
        wall_ns=wall.total,
        parts={
            "start_up": start_up_ns,
            **_parts(times, has_calls),
            "shutdown": wall.total - start_up_ns - own.active.total,
        },
        host_waiting_ns=times.host_waiting if has_calls else None,
        profiler_ns=profiler_ns and min(profiler_ns, wall.total),
        steady_state=steady_state,
        compiling_idle_ns=times.idle_compiling
        + coverage.compiling.time_in(wall.without(own.active)),
        autotuning_ns=own.trials.time_in(own.active) - times.idle_compiling - times.idle_autotuning,
    )
    time = DeviceTime(account, totals, own.active.total, None)
    if steady and steady_state and len(steady[0].on_gpu):
        start_ns = int(steady[0].on_gpu.starts[0])
        # It has the account from before the warm-up's pauses are added below, since it has none.
        in_steps = DeviceTime(account, steady[1], steady_state.wall_ns, start_ns)
        time = replace(
            time,
            steady_start_ns=start_ns,
            in_steps=in_steps,
            after_warm_up=(steady[0].warm_up_end_ns, int(steady[0].edges[-1])),
        )
    pauses_ns = sum(each.ns for each in time.single_gaps if not time.is_warm(each.longest))
    return replace(
        time, account=replace(account, warm_up_idle_ns=pauses_ns + times.idle_autotuning)
    )


def _steady_state(steps: Steps, parts: dict[str, int]) -> SteadyState:
    ns = steps.durations[steps.counted]
    mean_ns = int(ns.sum()) // len(ns)
    return SteadyState(
        range=steps.name,
        steps=len(steps),
        warm_up_steps=len(steps.of_kind(StepKind.WARM_UP)),
        warm_up_ns=steps.warm_up_ns,
        step_ns=mean_ns,
        wall_ns=sum(parts.values()),
        parts=parts,
        steady_steps=len(ns),
        mean_step_ns=mean_ns,
        median_step_ns=int(np.median(ns)),
        min_step_ns=int(ns.min()),
        max_step_ns=int(ns.max()),
        stddev_step_ns=round(float(ns.std(ddof=len(ns) > 1))),
    )


def estimate_profiler_ns(
    process: ProcessModel, coverage: Coverage, span: tuple[int, int]
) -> int | None:
    """Returns what recording added to this span of the process, or None for another tool's file."""
    profile = process.profile
    if not profile.invocations:
        return None
    calls, kernels = profile.row_count("calls"), profile.row_count("kernels")
    if span != (-LARGEST, LARGEST):
        inside = f"WHERE start_ns >= {span[0]} AND start_ns < {span[1]}"
        calls, kernels = profile.row(
            f"SELECT (SELECT count(*) FROM calls {inside}), (SELECT count(*) FROM kernels {inside})"
        )
    launches = max(calls, kernels // _GRAPH_KERNELS_PER_LAUNCH)
    return coverage.profiler.time_in(coverage.wall) + LAUNCH_OVERHEAD_NS * launches


def _parts(times: Times, has_calls: bool) -> dict[str, int]:
    busy = {"kernels": times.kernels, "communication": times.communication, "copies": times.copies}
    if not has_calls:
        return busy | {"idle": times.idle_on_host}
    return busy | {
        "idle_in_cuda_calls": times.idle_in_cuda_calls,
        "idle_on_host": times.idle_on_host,
    }
