"""The largest parts of the start-up and the warm-up, or of a run with no GPU work."""

from collections.abc import Sequence

from rich.text import Text

from gputime.analyses.host.stages import HostPart, HostTime
from gputime.frameworks.framework import Chore
from gputime.reports.prose import paragraph
from gputime.units import format_time

_PARTS_SHOWN, _FUNCTIONS_SHOWN = 3, 6
_SMALLEST_NS, _SMALLEST_SHARE = 100_000_000, 0.05
_CHORES = {
    Chore.IMPORTING: "importing {}",
    Chore.COMPILING: "compiling with {}",
    Chore.FILE_IO: "{}",
    Chore.DATA_LOADING: "loading data",
    Chore.LOADING_WEIGHTS: "loading or initialising weights",
    Chore.STARTING_CUDA: "starting CUDA",
}


def host_lines(
    host: HostTime | None, width: int, brief: bool, beside_bar: bool = False
) -> list[Text]:
    """`beside_bar` is for a run with steps under the whole run's bar, whose start-up ends sooner."""
    if not host:
        return []
    if functions := _largest(host.functions, _FUNCTIONS_SHOWN if brief else None):
        return [
            Text(),
            *paragraph(
                "CPU time, by samples: ", f"{functions}.", width, limit=4 if brief else None
            ),
        ]
    stages = (
        ("Before the first step" if beside_bar else "Start-up", host.start_up),
        ("Warm-up", host.warm_up),
    )
    largest = ((name, _largest(parts, _PARTS_SHOWN if brief else None)) for name, parts in stages)
    text = " ".join(f"{name}: {parts}." for name, parts in largest if parts)
    return paragraph("  ", text, width, limit=3 if brief else None)


def _largest(parts: Sequence[HostPart], most: int | None) -> str:
    least_ns = max(_SMALLEST_NS, _SMALLEST_SHARE * sum(each.ns for each in parts))
    return ", ".join(
        f"{_name(each)} ({format_time(each.ns)})" for each in parts[:most] if each.ns >= least_ns
    )


def _name(part: HostPart) -> str:
    if part.chore:
        return _CHORES[Chore(part.chore)].format((part.name or "modules")[:30])
    return str(part.place or (part.name or "")[:50])
