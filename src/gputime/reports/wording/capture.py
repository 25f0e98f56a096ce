"""Puts the verdict into words."""

from collections.abc import Iterable
from dataclasses import dataclass

from gputime.analyses.capture.observation import Noticed
from gputime.analyses.capture.verdict import Verdict
from gputime.profile.metadata import Problem
from gputime.reports.wording import absences, losses, notes, oddities, sampling, untraced

_WORDINGS = (
    absences.in_words,
    losses.in_words,
    notes.in_words,
    oddities.in_words,
    sampling.in_words,
    untraced.in_words,
)


@dataclass(frozen=True)
class Capture:
    complete: bool
    problems: list[Problem]
    notes: list[Problem]  # worth knowing, although nothing that was asked for is missing
    counts: dict[str, int]
    launches: int | None  # None where calls were not recorded
    launches_without_work: int | None
    gpus: list[str]


def describe_capture(verdict: Verdict) -> Capture:
    return Capture(
        complete=not verdict.problems,
        problems=describe_problems(verdict.problems),
        notes=describe_problems(verdict.notes),
        counts=verdict.counts,
        launches=verdict.launches,
        launches_without_work=verdict.launches_without_work,
        gpus=sorted(
            name or ("GPU" if number is None else f"GPU {number}") for number, name in verdict.gpus
        ),
    )


def describe_problems(noticed: Iterable[Noticed]) -> list[Problem]:
    return list(map(_describe, noticed))


def _describe(noticed: Noticed) -> Problem:
    if isinstance(noticed, Problem):
        return noticed
    (problem,) = filter(None, (in_words(noticed) for in_words in _WORDINGS))
    return problem
