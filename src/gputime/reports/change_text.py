"""When a long run's step time changed."""

from rich.text import Text

from gputime.analyses.history.change import StepChange
from gputime.reports.names import elide
from gputime.reports.prose import paragraph
from gputime.symbols.spelling import bare_name
from gputime.units import format_time


def change_lines(change: StepChange | None, width: int) -> list[Text]:
    if not change:
        return []
    change_ns = change.after_ns - change.before_ns
    more = "more" if change_ns > 0 else "less"
    text = (
        f"At {format_time(change.time_ns)}, the step went from {format_time(change.before_ns)} "
        f"to {format_time(change.after_ns)}"
    )
    if change.own_change_ns:
        name = (
            " > ".join(change.layer.split(" > ")[-2:])
            if change.layer
            else bare_name(change.name or "")
        )
        text += f": {elide(name, 70)} takes {format_time(abs(change.own_change_ns))} {more}"
    elif change.gpu_change_ns is not None and 2 * change.gpu_change_ns / change_ns >= 1:
        text += f": the GPU's work takes {format_time(abs(change.gpu_change_ns))} {more}, in many places"
    elif change.gpu_change_ns is not None:
        text += f": the GPU is idle for {format_time(abs(change_ns - change.gpu_change_ns))} {more}"
    return paragraph("Change: ", f"{text}.", width, limit=3)
