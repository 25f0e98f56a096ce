"""The GPU time of some steps, by layer, or by name for the work that has no layer."""

from collections import Counter
from dataclasses import dataclass, field

from gputime.analyses.origins.totals import origin_totals
from gputime.analyses.totals.reducers import Tables
from gputime.model.layers import path_text
from gputime.model.run import ProcessModel

_DEEPEST_LAYERS = 4

Owner = tuple[str | None, str | None]  # a layer or else a name


@dataclass
class StepsWork:
    steps: int
    ns: Counter[Owner] = field(default_factory=Counter)
    counts: Counter[Owner] = field(default_factory=Counter)


def work_of(process: ProcessModel, tables: Tables, steps: int) -> StepsWork:
    work = StepsWork(steps)
    for total in origin_totals(process, tables.work):
        layer = path_text(total.origin.layer[:_DEEPEST_LAYERS])
        owner = (layer, None) if layer else (None, total.label.name)
        work.ns[owner] += total.elapsed_ns
        work.counts[owner] += total.pieces
    return work
