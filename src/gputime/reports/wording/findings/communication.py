from gputime.analyses.findings.communication import ExposedCommunication, SmallCollectives
from gputime.reports.wording.findings.advice import Advice, Wordings, at_lines, how_many
from gputime.units import format_time

_USE_DDP = "DistributedDataParallel, which reduces them in buckets during the backward pass."


def _exposed(flaw: ExposedCommunication) -> Advice:
    return Advice(
        "exposed_communication",
        f"{how_many(flaw, flaw.collectives, 'all-reduce')}{at_lines(flaw.where)} ran with no kernel beside them.",
        f"If they are of gradients, wrap the model in {_USE_DDP} Otherwise pass async_op=True.",
        {"collectives": flaw.collectives, "communication_ns": flaw.communication_ns},
    )


def _small(flaw: SmallCollectives) -> Advice:
    return Advice(
        "small_collectives",
        f"{how_many(flaw, flaw.collectives, 'all-reduce')}{at_lines(flaw.where)} took only "
        f"{format_time(flaw.communication_ns / flaw.collectives)} each, which is mostly latency.",
        f"Join the tensors and reduce them at once. For gradients, use {_USE_DDP}",
        {"collectives": flaw.collectives, "communication_ns": flaw.communication_ns},
    )


WORDINGS: Wordings = {ExposedCommunication: _exposed, SmallCollectives: _small}
