"""Matches each collective across its ranks, to tell the waiting from the transfer.

A collective ends at about the same moment on all its ranks. So the rank on which it was shortest
arrived last, and the others waited for the difference. No two clocks are compared.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from gputime.model.collectives import COLLECTIVES_SQL, IS_POINT_TO_POINT_SQL
from gputime.profile.columns import Numbers
from gputime.profile.profile import Profile


class Arrivals(Struct, frozen=True):
    """One communicator's collectives, on the ranks that have been added so far. It merges in any order."""

    size: int
    members: frozenset[int]
    # Each rank's first and last number, if those are only positions in a file.
    numbered: frozenset[tuple[int, int]]
    # These have a value for each collective that all those ranks have.
    sequences: Numbers
    shortest_ns: Numbers
    last_ranks: Numbers
    # Each rank's own times are kept only as sums, so that the size does not grow with the ranks.
    total_ns: Numbers

    def merged(self, other: Self) -> "Arrivals":
        sequences, mine, theirs = np.intersect1d(
            self.sequences, other.sequences, return_indices=True
        )
        own_ns, their_ns = self.shortest_ns[mine], other.shortest_ns[theirs]
        own_ranks, their_ranks = self.last_ranks[mine], other.last_ranks[theirs]
        is_mine = (own_ns < their_ns) | ((own_ns == their_ns) & (own_ranks < their_ranks))
        return Arrivals(
            max(self.size, other.size),
            self.members | other.members,
            self.numbered | other.numbered,
            sequences,
            np.minimum(own_ns, their_ns),
            np.where(is_mine, own_ranks, their_ranks),
            self.total_ns[mine] + other.total_ns[theirs],
        )

    @property
    def is_matched(self) -> bool:
        """An absent rank may be the one that all wait for. And files of different lengths do not line up."""
        return (
            len(self.members) == self.size > 1
            and len(self.numbered) <= 1
            and bool(len(self.sequences))
        )


class RankCollectives(NamedTuple):
    mean_ns: dict[int, float]  # of its collectives in each communicator
    point_to_point_ns: int


@dataclass(frozen=True)
class Waiting:
    """The times are means over the ranks that were matched."""

    collectives: int
    waiting_ns: int
    transfer_ns: int


class Blame(NamedTuple):
    waiting: Waiting
    # For how long each rank kept a peer waiting, less what it had itself been held up by.
    own_delay_ns: dict[int, float]
    peers: dict[int, frozenset[int]]


def collectives_of(profile: Profile, rank: int) -> tuple[dict[int, Arrivals], RankCollectives]:
    """Grouped calls share one kernel, which counts for the first of them."""
    rows = profile.arrays(
        f"""SELECT coalesce(communicator, -1) AS communicator, coalesce(min(sequence), -1) AS sequence,
                   coalesce(max(ranks), 0) AS size, end_ns - start_ns AS ns,
                   bool_or({IS_POINT_TO_POINT_SQL})::INTEGER AS is_point_to_point
            FROM ({COLLECTIVES_SQL}) WHERE end_ns NOT NULL
            GROUP BY communicator, correlation, start_ns, end_ns ORDER BY communicator, sequence"""
    )
    arrivals, is_numbered = {}, (rows["sequence"] >= 0) & (rows["communicator"] >= 0)
    for communicator in np.unique(rows["communicator"][is_numbered]).tolist():
        own = is_numbered & (rows["communicator"] == communicator)
        sequences, ns = rows["sequence"][own], rows["ns"][own]
        numbered = frozenset(
            () if profile.invocations else [(int(sequences[0]), int(sequences[-1]))]
        )
        arrivals[communicator] = Arrivals(
            int(rows["size"][own].max()),
            frozenset([rank]),
            numbered,
            sequences,
            ns,
            np.full(len(ns), rank, np.int32),
            ns,
        )
    means = {communicator: float(each.total_ns.mean()) for communicator, each in arrivals.items()}
    return arrivals, RankCollectives(means, int(rows["ns"][rows["is_point_to_point"] > 0].sum()))


def assign_blame(
    arrivals: Mapping[int, Arrivals], ranks: Mapping[int, RankCollectives]
) -> Blame | None:
    """A rank that is late only because it waited for another is not to blame, so its own waiting is taken off."""
    matched = {
        communicator: each for communicator, each in sorted(arrivals.items()) if each.is_matched
    }
    if not matched:
        return None
    caused: Counter[int] = Counter()
    waited: Counter[int] = Counter()
    in_pipeline: Counter[int] = Counter()
    worst: dict[int, tuple[float, frozenset[int]]] = {}
    waiting_ns = transfer_ns = 0
    for communicator, each in matched.items():
        lost_ns, shortest_ns = (
            each.total_ns - each.size * each.shortest_ns,
            int(each.shortest_ns.sum()),
        )
        waiting_ns += int(lost_ns.sum())
        transfer_ns += each.size * shortest_ns
        late, places = np.unique(each.last_ranks, return_inverse=True)
        for rank, ns in zip(
            late.tolist(), np.bincount(places, lost_ns / (each.size - 1)).tolist(), strict=True
        ):
            caused[rank] += round(ns)
            worst[rank] = max(
                worst.get(rank, (-1, each.members)), (ns, each.members), key=lambda own: own[0]
            )
        least_ns = min(ranks[rank].point_to_point_ns for rank in each.members)
        for rank in each.members:
            waited[rank] += max(
                0, round(ranks[rank].mean_ns[communicator] * len(each.sequences)) - shortest_ns
            )
            in_pipeline[rank] = max(in_pipeline[rank], ranks[rank].point_to_point_ns - least_ns)
    count = len(waited)
    return Blame(
        Waiting(
            sum(len(each.sequences) for each in matched.values()),
            waiting_ns // count,
            transfer_ns // count,
        ),
        {
            rank: min(ns - waited[rank] - in_pipeline[rank], worst[rank][0])
            for rank, ns in sorted(caused.items())
        },
        {rank: members - {rank} for rank, (_, members) in worst.items()},
    )
