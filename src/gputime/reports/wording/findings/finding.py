"""Turns each flaw into a finding."""

from dataclasses import dataclass

from gputime.analyses.findings.flaw import Flaw
from gputime.model.groups import Span
from gputime.reports.wording.findings import (
    communication,
    compilation,
    copies,
    failures,
    fusion,
    idle,
    idle_gaps,
    inside_kernels,
    kernels,
    loading,
    memory,
    page_faults,
    products,
)
from gputime.reports.wording.findings.advice import Evidence, Wordings

_WORDINGS: Wordings = {
    kind: wording
    for module in (
        communication,
        compilation,
        copies,
        failures,
        fusion,
        idle,
        idle_gaps,
        inside_kernels,
        kernels,
        loading,
        memory,
        page_faults,
        products,
    )
    for kind, wording in module.WORDINGS.items()
}


@dataclass(frozen=True)
class Finding:
    id: str
    message: str
    fix: str
    at_stake_ns: int | None  # what the fix is estimated to save; None if it is not about time
    place: str | None
    evidence: Evidence
    process: int | None = None
    device: int | None = None
    example: Span | None = None  # one real occurrence
    steps: int | None = None  # over how many steps the stake and the evidence are sums
    cause: str | None = None  # of idle gaps, where samples show it
    step_after_fix_ns: tuple[int, int] | None = (
        None  # the projected mean step, at best and at worst
    )


def describe_flaw(flaw: Flaw) -> Finding:
    advice = _WORDINGS[type(flaw)](flaw)
    return Finding(
        id=advice.id,
        message=advice.message,
        fix=advice.fix_in.get(flaw.framework, advice.fix),
        at_stake_ns=flaw.at_stake_ns,
        place=advice.place or next(map(str, flaw.where.lines), None),
        evidence=advice.evidence,
        process=flaw.process,
        device=flaw.device,
        example=flaw.example,
        steps=flaw.steps,
        cause=advice.cause,
        step_after_fix_ns=flaw.step_after_fix_ns,
    )
