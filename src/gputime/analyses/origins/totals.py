"""Gives each of the sweep's sums of GPU work its origin."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from gputime.analyses.totals.reducers import WorkTotals
from gputime.frameworks.framework import Phase
from gputime.frameworks.whose_code import holds_models
from gputime.model.labels import WorkLabel
from gputime.model.origin_keys import ORIGIN_KEYS, Launcher, origin_of
from gputime.model.origins import Origin
from gputime.model.run import ProcessModel
from gputime.model.source_lines import Place


class OriginTotal(NamedTuple):
    origin: Origin
    label: WorkLabel
    stack: int
    has_call: bool
    pieces: int
    launches: int  # a graph's launch counts once
    ns: int
    elapsed_ns: int


def origin_totals(process: ProcessModel, work: WorkTotals) -> Iterator[OriginTotal]:
    """Leaves out migrations, which mostly happen inside the kernel that waits for them."""
    origin = cache(lambda *keys: origin_of(process, keys, work.scopes))
    for id, *sums, launcher, stack, replay_stack, function, operator in work.groups.rows(
        "label", "count", "launches", "ns", "elapsed_ns", *ORIGIN_KEYS
    ):
        if not (label := work.labels[id]).is_migration:
            own = origin(launcher, stack, replay_stack, function, operator)
            yield OriginTotal(own, label, stack, launcher != Launcher.UNKNOWN, *sums)


@dataclass
class Cost:
    """The sum of some GPU work."""

    pieces: int = 0
    phases: Counter[Phase] = field(default_factory=Counter)
    lines: Counter[Place] = field(default_factory=Counter)

    @property
    def ns(self) -> int:
        return self.phases.total()

    def add(self, total: OriginTotal) -> None:
        origin = total.origin
        self.pieces += total.pieces
        self.phases[origin.phase] += total.elapsed_ns
        # A layer's code may be in a package such as transformers, far below the user's own line.
        in_package = origin.layer and origin.library_line and holds_models(origin.library_line.file)
        if line := origin.library_line if in_package else origin.line:
            self.lines[line] += total.elapsed_ns

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.pieces + other.pieces, self.phases + other.phases, self.lines + other.lines
        )

    def main_line(self) -> Place | None:
        return min(self.lines, key=lambda line: (-self.lines[line], str(line)), default=None)
