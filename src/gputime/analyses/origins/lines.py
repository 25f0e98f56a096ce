"""GPU time by the line of the user's code that launched it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gputime.analyses.origins.totals import OriginTotal, origin_totals
from gputime.analyses.sweep.summary import Summary
from gputime.frameworks.framework import Phase
from gputime.model.source_lines import Place


@dataclass(frozen=True)
class SourceLine:
    file: str | None
    line: int | None
    function: str | None
    backward: bool  # in the backward pass of what this line computed
    launches: int
    total_ns: int | None
    share: float | None


def launched_totals(summary: Summary) -> Iterator[tuple[int, OriginTotal]]:
    """Yields the sums of the work whose launch was recorded, with their process, if that has any lines."""
    for number, process in summary.processes.items():
        if process.model.profile.has("frames") or process.work.scopes:
            totals = [each for each in origin_totals(process.model, process.work) if each.has_call]
            if process.model.profile.has("frames") or any(each.origin.line for each in totals):
                yield from ((number, each) for each in totals)


def line_table(summary: Summary) -> list[SourceLine]:
    """Returns the lines, costliest first, or nothing if no launch has a line."""
    counts: Counter[tuple[Place | None, bool]] = Counter()
    gpu_ns: Counter[tuple[Place | None, bool]] = Counter()
    for _, total in launched_totals(summary):
        key = total.origin.line, total.origin.phase == Phase.BACKWARD
        counts[key] += total.launches
        gpu_ns[key] += total.ns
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
        for (place, backward), ns in sorted(
            gpu_ns.items(), key=lambda each: (-each[1], str(each[0]))
        )
    ]
