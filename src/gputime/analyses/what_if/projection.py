"""Projects the wall time after a change, by replaying each process with new durations."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gputime.analyses.counters.roofline import roofline_of
from gputime.analyses.steps.scope import StepScope
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.analyses.time.accounting import Account
from gputime.analyses.what_if import speed_ups
from gputime.analyses.what_if.changes import BY_ROOFLINE, Change, factor_of
from gputime.analyses.what_if.replay import Savings, replay
from gputime.analyses.what_if.stretches import stretches
from gputime.errors import GputimeError
from gputime.model.event_tables import BLOCKS_SQL
from gputime.model.intervals import NEVER, Intervals
from gputime.model.kernel_kinds import IS_COMMUNICATION_SQL
from gputime.model.launch_stream import (
    calls_sql,
    has_callbacks,
    has_unnamed_events,
    read_launches,
)
from gputime.model.stand_ins import count_untimed, with_stand_ins
from gputime.model.steps import Steps
from gputime.profile.profile import Profile


class Assumption(Enum):
    SAME_HOST_WORK = auto()
    ONLY_LAUNCH_CALLS = auto()
    SAME_COMMUNICATION = auto()
    LESS_WAITING = auto()
    ROOFLINE = auto()
    REPLAYED_LAUNCHES = auto()
    PAGE_FAULTS = auto()
    CORES = auto()
    NO_CALLS = auto()
    NO_EVENTS = auto()
    CALLBACKS = auto()
    SEVERAL_PROCESSES = auto()


@dataclass(frozen=True)
class CappedKernel:
    name: str
    total_ns: int
    speed_up: float


@dataclass(frozen=True)
class ProjectedStep:
    mean_ns: int
    low_ns: int
    high_ns: int


@dataclass(frozen=True)
class ProjectedTime:
    changes: Sequence[Change]
    wall_ns: int
    projected_ns: int | None  # None where only a range is known
    low_ns: int
    high_ns: int
    assumptions: list[Assumption]
    capped_kernels: list[CappedKernel]  # too small a grid for the added cores
    step: ProjectedStep | None


def project(
    summary: Summary,
    accounts: Sequence[Account],
    changes: Sequence[Change],
    scope: StepScope | None,
) -> ProjectedTime:
    profile = summary.model.profile
    _check(profile, changes)
    by_name = speed_ups.by_name(profile, changes)
    targets = {each.target for each in changes}
    without_cores = [each for each in changes if each.target != "cores"]
    walls = {account.process: account.wall_ns for account in accounts}
    has_replays = count_untimed(profile, "distorted") > 0
    if not (any(walls.values()) or has_replays):
        raise GputimeError(
            "Nothing was recorded in this time, so there is nothing to speed up.",
            "`gputime report --trace` shows when things ran.",
        )
    holds = {
        Assumption.SAME_HOST_WORK: True,
        Assumption.ONLY_LAUNCH_CALLS: "launches" in targets,
        Assumption.SAME_COMMUNICATION: "communication" not in targets
        and any(each.parts["communication"] for each in accounts),
        Assumption.LESS_WAITING: "communication" in targets,
        Assumption.ROOFLINE: not targets.isdisjoint(BY_ROOFLINE),
        Assumption.REPLAYED_LAUNCHES: has_replays,
        Assumption.PAGE_FAULTS: summary.uses_unified_memory,
        Assumption.CORES: "cores" in targets,
        Assumption.SEVERAL_PROCESSES: len(walls) > 1,
    }
    reasons = {reason for reason, is_true in holds.items() if is_true}
    lows, highs, saved_in_steps = [0], [0], []
    for number, wall_ns in walls.items():
        process = profile.of_processes([number])
        times: list[float] = []
        steps = scope.steps.on_gpu if scope and scope.time.account.process == number else NEVER
        # At the slow end, more cores gain nothing.
        for case in (changes, without_cores) if "cores" in targets else (changes,):
            speed_up = f"{speed_ups.by_hardware(process, case)} * {by_name}"
            replayed_ns = _replayed_ns(process, speed_up) if has_replays else 0
            savings = _savings(summary.processes[number], steps, case, speed_up, reasons)
            times += [wall_ns + replayed_ns - each.total_ns for each in savings]
            saved_in_steps += [each.in_steps_ns for each in savings] if len(steps) else []
        lows.append(round(min(times)))
        highs.append(round(max(times)))
        if has_replays:
            walls[number] += round(_replayed_ns(process, "1"))

    capped = _capped_kernels(profile, factor_of(changes, "cores")) if "cores" in targets else []
    low_ns, high_ns = max(lows), max(highs)
    return ProjectedTime(
        changes=changes,
        wall_ns=max(walls.values(), default=0),
        projected_ns=low_ns if low_ns == high_ns else None,
        low_ns=low_ns,
        high_ns=high_ns,
        assumptions=[each for each in Assumption if each in reasons],
        capped_kernels=capped,
        step=_projected_step(scope.steps, saved_in_steps) if scope and saved_in_steps else None,
    )


def _projected_step(steps: Steps, savings: Sequence[float]) -> ProjectedStep:
    total_ns = int(steps.durations[steps.counted].sum())
    times = [max(0, round((total_ns - each) / steps.count)) for each in savings]
    return ProjectedStep(total_ns // steps.count, min(times), max(times))


def _check(profile: Profile, changes: Sequence[Change]) -> None:
    for change in changes:
        if change.target == "cores" and not profile.rows(
            f"FROM {speed_ups.with_devices()} WHERE {BLOCKS_SQL} / multiprocessors NOT NULL LIMIT 1"
        ):
            raise GputimeError(
                "This profile lacks the grids or the GPU's size.", "Use kernels= instead of cores=."
            )
        if change.target in BY_ROOFLINE and not roofline_of(profile):
            raise GputimeError(
                f"{change.target}= needs to know what limits each kernel.",
                "Record with `--metrics roofline`.",
            )
        if change.target == "launches" and not profile.has("calls"):
            raise GputimeError("This profile has no CUDA calls.", "Record without `--calls none`.")
        if change.target == "launches" and profile.has("metrics"):
            raise GputimeError(
                "This profile's launch calls include the measuring of counters.",
                "Record without --metrics.",
            )


def _replayed_ns(process: Profile, speed_up: str) -> float:
    """Returns the time of the kernels that were replayed for counters, which the accounting leaves out."""
    kernels = speed_ups.with_devices(with_stand_ins(process, "distorted"))
    (ns,) = process.row(
        f"SELECT sum((end_ns - start_ns) / ({speed_up})) FROM {kernels} WHERE distorted"
    )
    return float(ns or 0)


def _savings(
    summary: ProcessSummary,
    steps: Intervals,
    changes: Sequence[Change],
    speed_up: str,
    reasons: set[Assumption],
) -> list[Savings]:
    """Returns estimates of the time that the changes would save in this process.

    There are several if the profile does not show what waited for what. Then
    the reason is added to `reasons`.
    """
    if not changes:
        return [Savings(0, 0)]
    process = summary.model.profile
    work = _work_sql(changes, speed_up)
    if not process.has("calls"):
        reasons.add(Assumption.NO_CALLS)
        in_steps = (
            f"start_ns >= {steps.starts[0]} AND start_ns < {steps.ends[-1]}"
            if len(steps)
            else "false"
        )
        return [
            Savings(*(_most_saved(process, work, each) for each in ("true", in_steps))),
            Savings(0, 0),
        ]

    readings = [(calls_sql(), False)]
    if has_unnamed_events(process):
        reasons.add(Assumption.NO_EVENTS)
        readings.append((calls_sql(), True))
    if has_callbacks(process):
        reasons.add(Assumption.CALLBACKS)
        readings.append((calls_sql(waits_for_callbacks=True), False))
    savings = []
    for calls, keeps_order in readings:
        parts = [
            replay(own, factor_of(changes, "launches"), keeps_order, steps)
            for own in stretches(summary, read_launches(process, calls, work))
        ]
        savings.append(Savings(*map(sum, zip(Savings(0, 0), *parts, strict=True))))
    return savings


def _most_saved(process: Profile, work: str, condition: str) -> float:
    """Returns the saving if all that gets faster were on the critical path."""
    (most,) = process.row(
        f"""SELECT coalesce(max(ns), 0) FROM (
                SELECT sum((end_ns - start_ns) * (1 - 1 / tag)) AS ns FROM ({work})
                WHERE {condition} GROUP BY device)"""
    )
    return float(most)


def _work_sql(changes: Sequence[Change], speed_up: str) -> str:
    columns = "start_ns, end_ns, device, stream, correlation"
    return f"""
        SELECT {columns}, {speed_up} AS tag FROM {speed_ups.with_devices()} WHERE end_ns NOT NULL
        UNION ALL
        SELECT {columns}, CASE kind WHEN 'copy' THEN {factor_of(changes, "copies")}
                                    WHEN 'graph' THEN {factor_of(changes, "kernels")} ELSE 1 END
        FROM gpu_work WHERE kind <> 'kernel' AND name NOT LIKE 'migration%' AND end_ns NOT NULL"""


def _capped_kernels(profile: Profile, factor: float) -> list[CappedKernel]:
    rows = profile.rows(
        f"""
        SELECT name, sum(end_ns - start_ns) AS ns,
               ns / sum((end_ns - start_ns) / {speed_ups.by_cores(factor)}) AS speed_up
        FROM {speed_ups.with_devices(with_stand_ins(profile, "distorted"))}
        WHERE NOT {IS_COMMUNICATION_SQL} AND end_ns > start_ns
        GROUP BY name HAVING speed_up < 0.99 * {factor} ORDER BY ns DESC
        """
    )
    return [CappedKernel(*row) for row in rows]
