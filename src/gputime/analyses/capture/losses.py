"""Finds the records that should be in the profile and are not."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum, auto

from gputime.analyses.capture.observation import Noticed, Observation
from gputime.analyses.sweep.summary import Summary
from gputime.counters.failures import explain
from gputime.profile.profile import Profile


class Loss(StrEnum):
    """The collector's health counts that mean lost records, by their names in the log."""

    DROPPED_BY_CUPTI = auto()
    UNTIMED = auto()
    DROPPED_HOST_EVENTS = auto()
    UNWRITTEN = auto()
    UNKNOWN_KIND = auto()
    INTERNAL_ERRORS = auto()


class LostRecords(Observation, frozen=True):
    loss: Loss
    records: int


class RefusedRecords(Observation, frozen=True):
    """They were not written because of an error, and not because the disk was slow."""

    records: int
    errno: int


class RepeatedIds(Observation, frozen=True):
    pass


class MissingKernels(Observation, frozen=True):
    launches: int
    without_work: int
    is_import: bool
    is_cut_off: bool = False  # whether they are all of processes that ended early


class UnmatchedCounters(Observation, frozen=True):
    launches: int
    by_rerun: bool


class SamplesLost(Observation, frozen=True):
    pass


class NoGauges(Observation, frozen=True):
    error: str


class NothingMeasured(Observation, frozen=True):
    pass


class Damaged(Observation, frozen=True):
    parts: list[str]


def missing_kernels(summary: Summary) -> Iterator[Observation]:
    is_import = not summary.model.profile.invocations
    if not is_import and any(each.has_repeated_ids for each in summary.processes.values()):
        yield RepeatedIds()
    elif summary.launches_without_work:
        states = [
            each.model.state for each in summary.processes.values() if each.launches.without_work
        ]
        is_cut_off = not any(each.ended for each in states)
        yield MissingKernels(summary.launches, summary.launches_without_work, is_import, is_cut_off)


def loss_problems(profile: Profile) -> Iterator[Observation]:
    counts: Counter[str] = Counter()
    for process in profile.processes.values():
        own = Counter(process.state.counts)
        if own[Loss.INTERNAL_ERRORS]:  # CUPTI drops the records for which it is given no buffer
            own[Loss.INTERNAL_ERRORS] = max(
                own[Loss.INTERNAL_ERRORS], own.pop(Loss.DROPPED_BY_CUPTI, 0)
            )
        counts.update(own)
    errors = [error for each in profile.processes.values() for error in each.write_errors]
    for loss in Loss:
        if counts[loss] and loss is Loss.UNWRITTEN and errors:
            yield RefusedRecords(counts[loss], errors[0])
        elif counts[loss]:
            yield LostRecords(loss, counts[loss])
    if unmatched := counts["unmatched_counters"]:
        yield UnmatchedCounters(unmatched, profile.options.rerun)
    if counts["sample_overflows"]:
        yield SamplesLost()
    yield from damage_problems(profile)


def counter_problems(profile: Profile, still_running: bool) -> Iterator[Noticed]:
    notes = [each.state.notes for each in profile.processes.values()]
    problems = [each.counters_problem for each in profile.invocations if each.counters_problem]
    problems += [explain(each["counters_error"]) for each in notes if "counters_error" in each]
    yield from {each.id: each for each in problems}.values()
    yield from map(
        NoGauges, sorted({each["gauges_error"] for each in notes if "gauges_error" in each})
    )
    has_none = profile.options.metrics and profile.has("kernels") and not profile.has("metrics")
    was_tried = any("counter_passes" in each for each in notes)
    if has_none and not (problems or was_tried or still_running):
        yield NothingMeasured()


def damage_problems(profile: Profile) -> Iterator[Damaged]:
    in_processes = (
        f"{what} of {each.label}" for each in profile.processes.values() for what in each.damage
    )
    if parts := [*profile.damage, *in_processes]:
        yield Damaged(parts)
