"""Compares the peak memory of two runs, and finds the line that explains the change."""

from collections import Counter
from dataclasses import dataclass

from gputime.analyses.report import Analysis


@dataclass(frozen=True)
class MemoryChange:
    of: str  # tensors, or the device memory that the program took from the driver
    old_bytes: int
    new_bytes: int
    change_percent: float
    line: str | None  # that changed most


def memory_change(old: Analysis, new: Analysis) -> MemoryChange | None:
    has_tensors = bool(old.tensor_memory and new.tensor_memory)
    peaks = [
        max(
            [(each.peak_bytes, each.by_line) for each in side.tensor_memory]
            if has_tensors
            else [
                (each.peak_bytes, each.at_peak) for each in side.memory if each.memory == "device"
            ],
            key=lambda each: each[0],
            default=(0, []),
        )
        for side in (old, new)
    ]
    (old_bytes, old_holders), (new_bytes, new_holders) = peaks
    if not (old_bytes and new_bytes):
        return None
    changes = Counter({each.name: each.bytes for each in new_holders if each.file})
    changes.subtract({each.name: each.bytes for each in old_holders if each.file})
    change = new_bytes - old_bytes
    # An edit shifts the lines below it, and those then seem to change by their whole size.
    line = min(changes, key=lambda each: (abs(changes[each] - change), each), default=None)
    is_the_cause = line and change and abs(changes[line] - change) <= abs(change) / 2
    return MemoryChange(
        "tensors" if has_tensors else "device",
        old_bytes,
        new_bytes,
        100 * change / old_bytes,
        line if is_the_cause else None,
    )
