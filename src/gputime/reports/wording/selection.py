from gputime.model.selection import Selection
from gputime.units import format_exact_time


def describe_selection(selection: Selection) -> str:
    """Returns what is selected, or an empty string if everything is."""
    parts = {
        f"kernels like {selection.kernel!r}": selection.kernel,
        f"inside range {selection.range!r}": selection.range,
        f"in layer {selection.layer!r}": selection.layer,
        f"device {selection.device}": selection.device,
        f"process {selection.process}": selection.process,
        f"from {format_exact_time(selection.from_ns or 0)}": selection.from_ns,
        f"until {format_exact_time(selection.to_ns or 0)}": selection.to_ns,
    }
    return ", ".join(text for text, value in parts.items() if value is not None)
