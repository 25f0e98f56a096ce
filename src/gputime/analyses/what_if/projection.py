"""Projects the wall time after a change, by replaying each process with new durations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gputime.analyses.counters.roofline import roofline_of
from gputime.analyses.steps.scope import StepScope
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.analyses.time.accounting import Account
from gputime.analyses.what_if import speed_ups
from gputime.analyses.what_if.changes import BY_ROOFLINE, Change, factor_of
from gputime.analyses.what_if.replay import Call, Replay, Savings, Work
from gputime.analyses.what_if.stretches import Stretches
from gputime.errors import GputimeError
from gputime.model.event_tables import BLOCKS_SQL
from gputime.model.events import CALL_KIND_SQL, CallKind
from gputime.model.intervals import NEVER, Intervals
from gputime.model.kernel_kinds import IS_COMMUNICATION_SQL
from gputime.model.stand_ins import count_untimed, with_stand_ins
from gputime.model.steps import Steps
from gputime.profile.database import literal
from gputime.profile.profile import Profile

MAX_REPLAYED_EVENTS = 4_000_000  # a process; some 30 s and 2 GB

_QUEUES_CALLBACK = re.compile("LaunchHostFunc|StreamAddCallback")


class Assumption(Enum):
    SAME_HOST_WORK = auto()
    ONLY_LAUNCH_CALLS = auto()
    SAME_COMMUNICATION = auto()
    ROOFLINE = auto()
    REPLAYED_LAUNCHES = auto()
    PAGE_FAULTS = auto()
    CORES = auto()
    NO_CALLS = auto()
    NO_EVENTS = auto()
    CALLBACKS = auto()
    TOO_LARGE = auto()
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
        Assumption.SAME_COMMUNICATION: any(each.parts["communication"] for each in accounts),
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

    There are several if the profile does not show what waited for what, or cannot be replayed. Then
    the reason is added to `reasons`.
    """
    if not changes:
        return [Savings(0, 0)]
    process = summary.model.profile
    work = _work_sql(changes, speed_up)
    (events,) = process.row("SELECT (SELECT count(*) FROM gpu_work) + (SELECT count(*) FROM calls)")
    if not process.has("calls") or events > MAX_REPLAYED_EVENTS:
        reasons.add(Assumption.TOO_LARGE if process.has("calls") else Assumption.NO_CALLS)
        in_steps = (
            f"start_ns >= {steps.starts[0]} AND start_ns < {steps.ends[-1]}"
            if len(steps)
            else "false"
        )
        return [
            Savings(*(_most_saved(process, work, changes, each) for each in ("true", in_steps))),
            Savings(0, 0),
        ]

    rows = process.rows(
        f"SELECT start_ns, end_ns, (device, stream), correlation, factor FROM ({work}) ORDER BY start_ns"
    )
    items = list(map(Work._make, rows))
    calls = replayed_calls(process)
    readings = [(calls, False)]
    if any(
        each.kind == CallKind.ORDER and "Wait" in each.name and each.event is None for each in calls
    ):
        reasons.add(Assumption.NO_EVENTS)
        readings.append((calls, True))
    if any(_QUEUES_CALLBACK.search(call.name) for call in calls):
        reasons.add(Assumption.CALLBACKS)
        readings.append((_waiting_for_callbacks(calls), False))
    launches = factor_of(changes, "launches")
    stretches = Stretches(summary)
    savings = []
    for own, keeps_order in readings:
        parts = [
            Replay(*part, launches, keeps_order).savings(steps)
            for part in stretches.split(own, items)
        ]
        savings.append(Savings(*map(sum, zip(*parts, strict=True))))
    return savings


def replayed_calls(process: Profile, condition: str = "true") -> list[Call]:
    rows = process.rows(
        f"""
        SELECT start_ns, end_ns, {CALL_KIND_SQL}, name, correlation, stream, event FROM calls
        WHERE NOT nested AND end_ns NOT NULL AND {condition}
          AND (kind <> 'other' OR regexp_matches(name, {literal(_QUEUES_CALLBACK.pattern)}))
        ORDER BY start_ns
        """
    )
    return list(map(Call._make, rows))


def _most_saved(process: Profile, work: str, changes: Sequence[Change], condition: str) -> float:
    """Returns the saving if all that gets faster were on the critical path."""
    (most,) = process.row(
        f"""
        SELECT coalesce(max(ns), 0) + (1 - 1 / {factor_of(changes, "launches")}) * (
            SELECT coalesce(sum(end_ns - start_ns), 0) FROM calls WHERE kind = 'launch' AND {condition})
        FROM (SELECT sum((end_ns - start_ns) * (1 - 1 / factor)) AS ns FROM ({work}) WHERE {condition} GROUP BY device)
        """
    )
    return float(most)


def _waiting_for_callbacks(calls: list[Call]) -> list[Call]:
    """Turns the pause after each queued callback into a wait for work on an unknown stream."""
    return [
        Call(call.start, max(call.end, following.start), CallKind.WAIT, "Stream", None, None, None)
        if _QUEUES_CALLBACK.search(call.name)
        else call
        for call, following in zip(calls, [*calls[1:], calls[-1]], strict=True)
    ]


def _work_sql(changes: Sequence[Change], speed_up: str) -> str:
    columns = "start_ns, end_ns, device, stream, correlation"
    return f"""
        SELECT {columns}, {speed_up} AS factor FROM {speed_ups.with_devices()} WHERE end_ns NOT NULL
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
