"""Finds copies between GPUs that left no record, as they may in a process that uses graphs."""

from collections.abc import Iterator

from gputime.analyses.capture.observation import Observation
from gputime.analyses.sweep.summary import Summary


class MissingPeerCopies(Observation, frozen=True):
    copies: int


def missing_peer_copies(summary: Summary) -> Iterator[MissingPeerCopies]:
    affected = summary.model.profile.of_processes(
        number
        for number, each in summary.processes.items()
        if "peer_copies" in each.model.state.notes
        and any("Peer" in label.name for label in each.calls.labels.values())
    )
    if not affected.processes:
        return
    (missing,) = affected.row(
        """SELECT count(*) FROM calls ANTI JOIN copies USING (process, correlation)
           WHERE name LIKE '%Memcpy%Peer%' AND NOT nested AND error IS NULL"""
    )
    if missing:
        yield MissingPeerCopies(missing)
