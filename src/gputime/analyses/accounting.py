"""Splits the wall time of each process and device into parts that add up to it exactly."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from gputime.analyses import xla
from gputime.analyses.gaps import GapTotals
from gputime.analyses.intervals import Intervals
from gputime.analyses.long_gaps import LongGap
from gputime.analyses.scope import Scope, overhead_spans, scope_of
from gputime.analyses.steps import Steps, find_steps
from gputime.analyses.timeline import NONE, CallKind, Calls, TimeSlice, Work, WorkKind, time_slices
from gputime.analyses.tuning import tuning_spans
from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile

# What tracing adds to a launch, from the empty-kernel benchmark.
LAUNCH_OVERHEAD_NS = 1600
_WARM_UP_SHARE = 0.05  # of the kernel time
_BLOCKED_LAUNCH_NS = 100_000  # a launch this slow is waiting for room in the queue


@dataclass(frozen=True)
class SteadyState:
    range: str
    steps: int
    warm_up_steps: int
    warm_up_ns: int
    step_ns: int
    wall_ns: int
    parts: dict[str, int]


@dataclass(frozen=True)
class Account:
    process: int
    device: int | None
    wall_ns: int
    parts: dict[str, int]
    host_waiting_ns: int | None  # the same time as the GPU's busy parts, seen from the host
    profiler_ns: int | None  # roughly; it lies inside the other parts
    steady_state: SteadyState | None
    warm_up_idle_ns: int = 0  # of the idle time: pauses before the GPU got going
    compiling_idle_ns: int = 0  # of the idle time, start-up and shutdown: while XLA compiled
    autotuning_ns: int = 0  # of the busy time: the trial runs of XLA, Triton and torch.compile


@dataclass(frozen=True)
class DeviceTime:
    """An account, with what the findings need to explain it."""

    account: Account
    active_ns: int
    steady_start_ns: int | None
    compute_beside_copies_ns: int
    hidden_communication_ns: int
    gaps: GapTotals

    def is_warm(self, gap: LongGap) -> bool:
        in_steps = self.steady_start_ns is not None and gap.start_ns >= self.steady_start_ns
        return in_steps or gap.compute_before_ns >= _WARM_UP_SHARE * self.gaps.compute_ns > 0

    @cached_property
    def warm_up_idle_ns(self) -> int:
        pauses = (gap.ns for gap in self.gaps.long.singly() if not self.is_warm(gap))
        return sum(pauses) + self.gaps.tuning_ns

    @property
    def working_ns(self) -> int:
        """From the first GPU work to the last, without compiling and the pauses of the warm-up."""
        return self.active_ns - self.warm_up_idle_ns - self.gaps.compiling_ns


def account_for(
    profile: Profile, from_ns: int | None = None, to_ns: int | None = None
) -> list[DeviceTime]:
    return [
        each
        for number, process in profile.each_process()
        for each in _account_for_process(number, process, scope_of(process, from_ns, to_ns))
    ]


def _account_for_process(number: int, process: Profile, scope: Scope) -> list[DeviceTime]:
    steps = _steps_in(process, scope) if process.has("gpu_work") else None
    profiler = overhead_spans(process, "profiler")
    loading = overhead_spans(process, "JIT compilation", "module loading")
    compiling, tuning = xla.compilations(process), tuning_spans(process)
    ledgers = {
        device: _Ledger(
            active, steps, process.has("calls"), GapTotals(profiler, loading, compiling, tuning)
        )
        for device, active in scope.active.items()
    }
    for time_slice in time_slices(process):
        for device, ledger in ledgers.items():
            ledger.add(time_slice, time_slice.work[time_slice.work.devices == device])

    # The kernels of a graph cost less than those launched one by one.
    launches = max(process.row_count("calls"), process.row_count("kernels") // 8)
    profiler_ns = (
        profiler.time_in(scope.wall) + LAUNCH_OVERHEAD_NS * launches if process.launches else None
    )
    return [
        ledger.close(number, device, scope.wall, profiler_ns) for device, ledger in ledgers.items()
    ]


def _steps_in(process: Profile, scope: Scope) -> Steps | None:
    """Steps are missing between windows, unless it is a range that opens them."""
    if not len(stretches := scope.stretches):
        return None
    if process.options.range:
        return find_steps(process, int(stretches.starts[0]), int(stretches.ends[-1]))
    longest = (stretches.ends - stretches.starts).argmax()
    return find_steps(process, int(stretches.starts[longest]), int(stretches.ends[longest]))


class _Ledger:
    def __init__(
        self, active: Intervals, steps: Steps | None, has_calls: bool, gaps: GapTotals
    ) -> None:
        self._active = active
        self._steps = steps
        self._steady = active.clipped(steps.steady_start_ns, steps.steady_end_ns) if steps else None
        self._has_calls = has_calls
        self._gaps = gaps
        self._parts: Counter[str] = Counter()
        self._steady_parts: Counter[str] = Counter()
        self._waiting_ns = self._beside_copies_ns = self._hidden_ns = 0

    def add(self, time_slice: TimeSlice, work: Work) -> None:
        calls = time_slice.calls
        active = self._active.clipped(time_slice.start_ns, time_slice.end_ns)
        compute = work[work.kinds == WorkKind.COMPUTE].union
        layers = (compute, work[work.kinds != WorkKind.COPY].union, work.union)
        idle = active.without(work.union)
        parts = self._split(active, idle, layers, calls)
        self._parts.update(parts)
        communication = work[work.kinds == WorkKind.COMMUNICATION].union
        self._hidden_ns += communication.time_in(active) - parts["communication"]
        if self._steady is not None:
            steady = self._steady.clipped(time_slice.start_ns, time_slice.end_ns)
            if steady.total != active.total:
                parts = self._split(steady, steady.without(work.union), layers, calls)
            self._steady_parts.update(parts)

        blocks = (
            (calls.kinds == CallKind.WAIT)
            | (calls.kinds == CallKind.COPY)
            | (calls.kinds == CallKind.ALLOCATE)
        )
        blocks |= (calls.kinds <= CallKind.GRAPH) & (calls.ends - calls.starts > _BLOCKED_LAUNCH_NS)
        waits = calls[blocks].union
        self._waiting_ns += waits.time_in(active) - waits.time_in(idle)
        span = (active.starts[0], active.ends[-1]) if len(active) else (0, 0)
        copies = work[work.kinds == WorkKind.COPY].union.clipped(*span)
        self._beside_copies_ns += compute.time_in(copies)
        self._gaps.add(idle, work, calls, compute.clipped(*span))

    def close(
        self, process: int, device: int, wall: Intervals, profiler_ns: int | None
    ) -> DeviceTime:
        first_ns = int(self._active.starts[0]) if len(self._active) else LARGEST
        start_up_ns = wall.clipped(-LARGEST, first_ns).total
        shutdown_ns = wall.total - start_up_ns - self._active.total
        compiling_outside_ns = self._gaps.compilations.time_in(wall.without(self._active))
        idle_in_trials_ns = self._gaps.compiling_ns + self._gaps.tuning_ns
        steady_state = None
        if (steps := self._steps) and self._steady is not None:
            figures = (steps.count, steps.warm_up_steps, steps.warm_up_ns, steps.step_ns)
            steady_state = SteadyState(
                steps.name, *figures, self._steady.total, dict(self._steady_parts)
            )
        account = Account(
            process=process,
            device=None if device == NONE else device,
            wall_ns=wall.total,
            parts={"start_up": start_up_ns, **self._parts, "shutdown": shutdown_ns},
            host_waiting_ns=self._waiting_ns if self._has_calls else None,
            profiler_ns=profiler_ns and min(profiler_ns, wall.total),
            steady_state=steady_state,
            compiling_idle_ns=self._gaps.compiling_ns + compiling_outside_ns,
            autotuning_ns=self._gaps.trials.time_in(self._active) - idle_in_trials_ns,
        )
        steady_start_ns = steps.steady_start_ns if steps else None
        time = DeviceTime(
            account,
            self._active.total,
            steady_start_ns,
            self._beside_copies_ns,
            self._hidden_ns,
            self._gaps,
        )
        return replace(time, account=replace(account, warm_up_idle_ns=time.warm_up_idle_ns))

    def _split(
        self, span: Intervals, idle: Intervals, layers: tuple[Intervals, ...], calls: Calls
    ) -> dict[str, int]:
        """Where several things run at once, the time goes to the first of them in this order."""
        compute_ns, kernels_ns, busy_ns = (layer.time_in(span) for layer in layers)
        parts = {
            "kernels": compute_ns,
            "communication": kernels_ns - compute_ns,
            "copies": busy_ns - kernels_ns,
        }
        if not self._has_calls:
            return parts | {"idle": idle.total}
        in_calls_ns = calls.union.time_in(idle)
        return parts | {"idle_in_cuda_calls": in_calls_ns, "idle_on_host": idle.total - in_calls_ns}
