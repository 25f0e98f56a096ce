"""The origins of GPU work, added up for the tables."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from gputime.analyses.origins.totals import OriginTotal, origin_totals
from gputime.analyses.steps.scope import StepScope
from gputime.analyses.sweep.summary import Summary
from gputime.model.layers import path_text
from gputime.model.source_lines import Place
from gputime.viewer.steps import scope_of


def reported_totals(summary: Summary, scope: StepScope | None) -> Iterator[tuple[int, OriginTotal]]:
    """Yields the sums that the report is about, with their process: the steady steps', or else the whole run's."""
    for process in [scope.process] if scope else summary.processes.values():
        for total in origin_totals(process.model, scope.tables.work if scope else process.work):
            yield process.model.number, total


def origin_sums(summary: Summary) -> dict[str, Any]:
    """Returns the sums by layer, line, name and phase. The first three are positions in lists of their own."""
    layers: dict[str, int] = {}
    lines: dict[Place | None, int] = {}
    names: dict[str, int] = {}
    ns: Counter[tuple[int, int, int, str]] = Counter()
    pieces: Counter[tuple[int, int, int, str]] = Counter()
    for _, total in reported_totals(summary, scope_of(summary)):
        origin = total.origin
        key = (
            layers.setdefault(path_text(origin.layer), len(layers)),
            lines.setdefault(origin.line, len(lines)),
            names.setdefault(total.label.name, len(names)),
            origin.phase.value,
        )
        ns[key] += total.elapsed_ns
        pieces[key] += total.pieces
    return {
        "layers": list(layers),
        "lines": list(lines),
        "names": list(names),
        "sums": [(*key, ns[key], count) for key, count in pieces.items()],
    }
