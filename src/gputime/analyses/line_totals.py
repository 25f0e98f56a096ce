"""GPU time by the line of the user's code that launched it."""

from collections import Counter
from dataclasses import dataclass

from gputime.analyses.launches import LaunchTotals
from gputime.analyses.source_lines import Place, SourceMap


@dataclass(frozen=True)
class SourceLine:
    file: str | None
    line: int | None
    function: str | None
    backward: bool  # launched from PyTorch's backward thread
    launches: int
    total_ns: int | None
    share: float | None


def total_lines(launches: LaunchTotals, sources: SourceMap) -> list[SourceLine]:
    """Empty where no launch has a line."""
    counts: Counter[tuple[Place | None, bool]] = Counter()
    gpu_ns: Counter[tuple[Place | None, bool]] = Counter()
    for origin, count in launches.count_by_origin.items():
        key = origin.function or sources.place(origin.process, origin.stack), origin.backward
        counts[key] += count
        gpu_ns[key] += launches.gpu_ns_by_origin[origin]
    if not any(place for place, _ in counts):
        return []
    total_ns = gpu_ns.total()
    return [
        SourceLine(
            file=place.file if place else None,
            line=place.line if place else None,
            function=place.function if place else None,
            backward=backward,
            launches=counts[place, backward],
            total_ns=ns or None,  # its work has no times
            share=ns / total_ns if ns else None,
        )
        for (place, backward), ns in gpu_ns.most_common()
    ]
