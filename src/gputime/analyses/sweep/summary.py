"""Sweeps every process of a profile, and finishes each one's reducers."""

from dataclasses import dataclass
from functools import cached_property

from gputime.analyses.sweep import store
from gputime.analyses.sweep.process_sweep import EVERYTHING, ProcessSweep
from gputime.analyses.sweep.progress import Progress
from gputime.analyses.time.accounting import DeviceTime, account_for, estimate_profiler_ns
from gputime.analyses.totals.launch_count import Tally
from gputime.analyses.totals.reducers import CallTotals, Durations, RangeTotals, Tables, WorkTotals
from gputime.frameworks import xla
from gputime.frameworks.known import OPENACC, framework_of
from gputime.model.coverage import Coverage
from gputime.model.landmarks import Landmarks
from gputime.model.run import ProcessModel, RunModel
from gputime.model.steps import Steps
from gputime.profile.profile import Profile

_UNMERGED_ROWS = 2_000_000
_NOTABLE_OVERLAP = 0.05


@dataclass(frozen=True)
class ProcessSummary:
    model: ProcessModel
    coverage: Coverage  # of the whole process
    landmarks: Landmarks
    work: WorkTotals
    calls: CallTotals
    ranges: RangeTotals
    launches: Tally
    has_repeated_ids: bool
    times: list[DeviceTime]  # for each device, in the span that was asked for
    steps: Steps | None  # None also if no span was asked for
    in_steps: Tables | None  # over the steps that are counted, if any is

    @cached_property
    def runs_xla(self) -> bool:
        return any(label.domain == xla.RANGE_DOMAIN for label in self.ranges.labels.values())

    @cached_property
    def framework(self) -> str | None:
        """Returns the name of what the program is written in, or None for plain CUDA."""
        if self.model.profile.has("openacc"):
            return OPENACC
        if self.runs_xla:
            return xla.FRAMEWORK.name
        return framework_of(label.name for label in self.work.labels.values())

    @cached_property
    def migrations(self) -> int:
        return self.work.where(lambda label: label.is_migration).groups.total("count")

    @property
    def uses_unified_memory(self) -> bool:
        return self.model.profile.has("page_faults") or self.migrations > 0


@dataclass(frozen=True)
class Summary:
    model: RunModel
    processes: dict[int, ProcessSummary]
    durations: Durations | None  # of all processes together; None if there is no process

    @property
    def times(self) -> list[DeviceTime]:
        return [time for each in self.processes.values() for time in each.times]

    @property
    def launches(self) -> int:
        return sum(each.launches.launches for each in self.processes.values())

    @property
    def launches_without_work(self) -> int:
        return sum(each.launches.without_work for each in self.processes.values())

    @cached_property
    def overlap_on_streams_ns(self) -> int:
        """Returns the time that kernels spent waiting for earlier ones, or 0 if that is too little to matter."""
        totals = [each.work.groups for each in self.processes.values()]
        ns, elapsed_ns = (sum(each.total(name) for each in totals) for name in ("ns", "elapsed_ns"))
        return ns - elapsed_ns if ns - elapsed_ns >= _NOTABLE_OVERLAP * ns else 0

    @property
    def uses_unified_memory(self) -> bool:
        return any(each.uses_unified_memory for each in self.processes.values())


def summarise(
    profile: Profile,
    span: tuple[int, int] | None = None,
    chosen_steps: tuple[int, int] | None = None,
) -> Summary:
    """Returns the profile's totals. With a span, each process also has its steps and its accounting of that time.

    If `chosen_steps` is given, those are counted, and otherwise the steady steps in the span. The result is
    remembered for as long as the profile is open, since several analyses ask for it.
    """
    known: dict[object, Summary] = profile.remembered.setdefault(summarise, {})
    if span is None and known:
        return next(iter(known.values()))
    if (span, chosen_steps) not in known:
        known[span, chosen_steps] = _summarise(RunModel(profile), span, chosen_steps)
    return known[span, chosen_steps]


def _summarise(
    model: RunModel, span: tuple[int, int] | None, chosen_steps: tuple[int, int] | None
) -> Summary:
    processes: dict[int, ProcessSummary] = {}
    durations: list[Durations] = []
    rows = 0
    for process in model.processes():
        sweep = ProcessSweep(process, _stored_progress(process), span)
        totals = sweep.totals
        steps = sweep.steps if span else None
        if steps and span:
            steps = steps.chosen(*chosen_steps) if chosen_steps else steps.between(*span)
        times, in_steps = _times(sweep, span, steps) if span else ([], None)
        processes[process.number] = ProcessSummary(
            process,
            sweep.coverage,
            totals.landmarks,
            totals.work,
            totals.calls,
            totals.ranges,
            totals.launches.finish(sweep.coverage, is_import=not process.profile.invocations),
            totals.launches.repeated_ids > 0,
            times,
            steps,
            in_steps,
        )
        durations.append(totals.durations)
        rows += (
            len(totals.durations.work) + len(totals.durations.calls) + len(totals.durations.ranges)
        )
        if rows > _UNMERGED_ROWS:
            durations, rows = [Durations.merged(durations)], 0
    return Summary(model, processes, Durations.merged(durations) if durations else None)


def _stored_progress(process: ProcessModel) -> Progress:
    """Returns the sweep's stored progress for this process, or empty progress if none is usable.

    A stored summary covers all the rows, so it cannot be used when a filter selects only some.
    """
    folder = process.profile.only_process.folder
    if process.profile.conditions or not folder or not (progress := store.load(folder)):
        return Progress()
    progress.catch_up(process)
    return progress


def _times(
    sweep: ProcessSweep, span: tuple[int, int], steps: Steps | None
) -> tuple[list[DeviceTime], Tables | None]:
    process = sweep.process
    coverage = sweep.coverage if span == EVERYTHING else sweep.coverage.between(*span)
    profiler_ns = estimate_profiler_ns(process, coverage, span)
    tables, in_steps = sweep.in_steps(steps, coverage) if steps and steps.count else (None, {})
    return [
        account_for(
            process,
            coverage,
            device,
            sweep.device_totals(device, own),
            (steps, in_steps[device]) if steps and in_steps else None,
            profiler_ns,
        )
        for device, own in coverage.devices.items()
    ], tables
