"""GPU time by the line of the user's code that launched it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gputime.analyses.sweep.summary import Summary
from gputime.analyses.totals.reducers import Launcher
from gputime.model.python_functions import function_place
from gputime.model.source_lines import Place


@dataclass(frozen=True)
class SourceLine:
    file: str | None
    line: int | None
    function: str | None
    backward: bool  # launched from PyTorch's backward thread
    launches: int
    total_ns: int | None
    share: float | None


class OriginTotal(NamedTuple):
    process: int
    backward: bool
    stack: int
    function: Place | None  # where a source has functions and no stacks
    launches: int
    ns: int


def origin_totals(summary: Summary) -> Iterator[OriginTotal]:
    """Yields the GPU time launched from each stack or Python function.

    Processes that have neither stacks nor functions are skipped.
    """
    for number, process in summary.processes.items():
        is_import = not process.model.profile.invocations
        functions = {
            id: function_place(label) for id, label in process.ranges.labels.items() if is_import
        }
        if not (process.model.profile.has("frames") or any(functions.values())):
            continue
        groups = process.work.groups.by("launcher", "function", "stack")
        for launcher, function, stack, launches, ns in groups.rows(
            "launcher", "function", "stack", "launches", "ns"
        ):
            if launcher != Launcher.UNKNOWN:
                yield OriginTotal(
                    number,
                    launcher == Launcher.BACKWARD_THREAD,
                    stack,
                    functions.get(function),
                    launches,
                    ns,
                )


def line_table(summary: Summary) -> list[SourceLine]:
    """Returns the lines, costliest first, or nothing if no launch has a line."""
    counts: Counter[tuple[Place | None, bool]] = Counter()
    gpu_ns: Counter[tuple[Place | None, bool]] = Counter()
    for origin in origin_totals(summary):
        key = (
            origin.function or summary.model.sources.place(origin.process, origin.stack),
            origin.backward,
        )
        counts[key] += origin.launches
        gpu_ns[key] += origin.ns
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
