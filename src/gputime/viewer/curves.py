"""The timeline's curves: memory in use and sampled counters. Each value holds until the next one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputime.analyses.memory.allocations import USE_OVER_TIME
from gputime.exporters.batches import temporary_table
from gputime.profile.columns import Numbers
from gputime.profile.profile import Profile

_MEMORY = f"""SELECT upper(space[1]) || space[2:] || ' memory' AS title, gpu AS device, 'byte' AS unit, time_ns,
                     bytes::DOUBLE AS value FROM ({USE_OVER_TIME})"""
_TENSORS = """SELECT 'Tensors' AS title, device, 'byte' AS unit, time_ns,
                     (sum(sum(bytes)) OVER (PARTITION BY device ORDER BY time_ns))::DOUBLE AS value
              FROM (SELECT device, start_ns AS time_ns, bytes FROM tensors
                    UNION ALL SELECT device, end_ns, -bytes FROM tensors)
              WHERE time_ns NOT NULL AND bytes NOT NULL GROUP BY device, time_ns"""
_SMALLEST_BYTES = 4096
_SAMPLES = """SELECT name AS title, device, unit, start_ns AS time_ns, value FROM samples
              WHERE isfinite(value) AND start_ns NOT NULL"""


@dataclass(frozen=True)
class Curve:
    process: int
    title: str
    device: int | None
    unit: str | None
    times: Numbers
    values: Numbers
    has_lines: bool  # whether it shows the blocks of a GPU's memory that are known by line

    @property
    def lane(self) -> str:
        return f"{self.process}/curve/{self.device}/{self.title}"


class Curves:
    def __init__(self, profile: Profile) -> None:
        self.all = [
            curve
            for number, process in profile.each_process()
            for table, points in (
                ("allocations", _MEMORY),
                ("tensors", _TENSORS),
                ("samples", _SAMPLES),
            )
            if process.has(table)
            for curve in _read_curves(number, process, points)
            if table == "samples" or curve.values.max() >= _SMALLEST_BYTES
        ]

    def between(self, from_ns: int, to_ns: int, shift: int) -> list[dict[str, Any]]:
        """Returns each curve in bins of `2 ** shift` ns, with each bin's peak and last value."""
        found = []
        for curve in self.all:
            first, last = np.searchsorted(curve.times, [from_ns, to_ns], "right")
            inside = slice(max(0, first - 1), last + 1)
            times, values = curve.times[inside], curve.values[inside]
            firsts = np.flatnonzero(np.diff(times >> shift, prepend=(times[0] >> shift) - 1))
            found.append(
                {
                    "lane": curve.lane,
                    "times": times[firsts].tolist(),
                    "peaks": np.maximum.reduceat(values, firsts).tolist(),
                    "lasts": values[np.append(firsts[1:], len(values)) - 1].tolist(),
                }
            )
        return found


def _read_curves(number: int, process: Profile, points: str) -> Iterator[Curve]:
    with temporary_table(process, points) as table:
        curves = process.rows(
            f"SELECT title, device, any_value(unit), count(*) FROM {table} GROUP BY ALL ORDER BY title, device"
        )
        columns = process.arrays(
            f"SELECT time_ns, value FROM {table} ORDER BY title, device, time_ns"
        )
    first = 0
    for title, device, unit, count in curves:
        rows = slice(first, first + count)
        has_lines = process.has("frames") and title == (
            "Tensors" if process.has("tensors") else "Device memory"
        )
        yield Curve(
            number, title, device, unit, columns["time_ns"][rows], columns["value"][rows], has_lines
        )
        first += count
