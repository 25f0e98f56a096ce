"""Findings about a training loop that reduces its gradients by hand, after the backward pass."""

from dataclasses import dataclass

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import Subject
from gputime.analyses.origins.totals import origin_totals
from gputime.frameworks.framework import Phase
from gputime.model.kernel_kinds import is_communication

_MANY, _SHORT_NS = 20, 100_000  # in a step; a collective that short is mostly latency
_MOSTLY_EXPOSED = 0.9


@dataclass(frozen=True, kw_only=True)
class ExposedCommunication(Flaw):
    collectives: int
    communication_ns: int


@dataclass(frozen=True, kw_only=True)
class SmallCollectives(ExposedCommunication):
    pass


def communication_after_backward(subject: Subject) -> ExposedCommunication | None:
    """A collective inside a layer is on the way to that layer's result, so it can neither wait nor overlap."""
    times = subject.time.totals.times
    is_exposed = times.communication >= _MOSTLY_EXPOSED * (
        times.communication + times.hidden_communication
    )
    if not (subject.steps and is_exposed and subject.matters(times.communication)):
        return None
    totals = list(origin_totals(subject.process.model, subject.work))
    backward_ns = sum(each.elapsed_ns for each in totals if each.origin.phase == Phase.BACKWARD)
    own = [
        each
        for each in totals
        if is_communication(each.label.name) and "AllReduce" in each.label.name
        and each.origin.phase == Phase.OTHER and each.origin.line and not each.origin.layer
    ]  # fmt: skip
    count, ns = (
        sum(each.pieces for each in own),
        min(sum(each.elapsed_ns for each in own), times.communication),
    )
    are_small = count >= _MANY * subject.steps.count and ns < _SHORT_NS * count
    # One all-reduce a step may be that of the loss, whose time is the wait for the other ranks.
    if not backward_ns or count < 2 * subject.steps.count:
        return None
    if not subject.matters(stake_ns := ns if are_small else min(ns, backward_ns)):
        return None
    culprits = subject.work.where(lambda label: is_communication(label.name)).groups
    fields = subject.blame(stake_ns, culprits.among("stack", {each.stack for each in own}))
    return (SmallCollectives if are_small else ExposedCommunication)(
        collectives=count, communication_ns=ns, **fields
    )
