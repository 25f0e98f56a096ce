"""Turns the launches that Nsight Compute measured into kernels and their counters."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gputime.counters.definitions import DURATION
from gputime.importers.shared.batches import RecordBatches
from gputime.importers.shared.sink import Sink
from gputime.symbols.demangle import demangle
from gputime.units import NS_PER_UNIT

_PREFIXES = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_SCALED = re.compile(r"([KMGT]?)(byte|hz|Hz)(/\w+)?")
_TIME = re.compile(r"([numµ]?s)(econd)?")
_DURATIONS = ("gpu__time_duration.sum", "gpu__time_duration.avg", "Duration")
# Each column, with the metric's name and its label on the details page.
_KERNEL_COLUMNS = {
    "registers": ("launch__registers_per_thread", "Registers Per Thread"),
    "static_shared_bytes": (
        "launch__shared_mem_per_block_static",
        "Static Shared Memory Per Block",
    ),
    "dynamic_shared_bytes": (
        "launch__shared_mem_per_block_dynamic",
        "Dynamic Shared Memory Per Block",
    ),
}
_MULTIPROCESSORS = ("device__attribute_multiprocessor_count", "launch__sm_count", "# SMs")
_NOT_A_COUNTER = re.compile(r"(device__attribute|launch_|profiler_|nvlink_|numa_|c2clink_)_|\w+:")
_SHOWN_FIRST = re.compile(
    r"(sm|gpu|dram|l1tex|lts)__\w*throughput\.avg\.pct_of_peak_sustained_elapsed"
)
_LONGEST_NS = 10**15


@dataclass
class Launch:
    name: str
    pid: int | None = None
    program: str | None = None
    device: int | None = None
    gpu_name: str | None = None
    capability: str = ""  # such as "9.0"
    columns: dict[str, int | None] = field(default_factory=dict)  # of the table `kernels`
    metrics: dict[str, tuple[float, str | None]] = field(default_factory=dict)

    def add_metric(self, name: str, value: float, unit: str) -> None:
        factor, base_unit = _in_base_unit(unit)
        # One label, in two sections.
        if name in self.metrics and self.metrics[name][1] != base_unit:
            name = f"{name} ({base_unit})"
        if math.isfinite(value):
            self.metrics[name] = value * factor, base_unit

    def add_shape(self, part: str, sizes: Iterable[int]) -> None:
        self.columns |= {f"{part}_{axis}": size for axis, size in zip("xyz", sizes, strict=False)}

    def first_of(self, names: Iterable[str]) -> int | None:
        return next((round(self.metrics[each][0]) for each in names if each in self.metrics), None)


def store(launches: Iterable[Launch], sink: Sink) -> None:
    """Nsight Compute keeps no start times, so each process's kernels are laid end to end."""
    processes: dict[int | None, RecordBatches] = {}
    clocks: dict[int | None, int] = {}
    devices: dict[tuple[int | None, int | None], dict[str, Any]] = {}
    for correlation, launch in enumerate(launches, 1):
        if launch.pid not in processes:
            process = sink.new_process(launch.pid, [launch.program] if launch.program else None)
            processes[launch.pid] = RecordBatches(sink, process)
        rows, start_ns, ns = (
            processes[launch.pid],
            clocks.get(launch.pid, 0),
            launch.first_of(_DURATIONS),
        )
        is_timed = ns is not None and 0 < ns < _LONGEST_NS
        clocks[launch.pid] = start_ns + (ns or 0) * is_timed
        kernel = {
            "name": demangle(launch.name),
            "start_ns": start_ns if is_timed else None,
            "end_ns": clocks[launch.pid] if is_timed else None,
            "device": launch.device or 0,
            "correlation": correlation,
        }
        rows.add(
            "kernels",
            kernel
            | launch.columns
            | {ours: launch.first_of(theirs) for ours, theirs in _KERNEL_COLUMNS.items()},
        )
        counters = [name for name in launch.metrics if not _NOT_A_COUNTER.match(name)]
        counters.sort(key=lambda name: (name not in _DURATIONS, not _SHOWN_FIRST.fullmatch(name)))
        for position, name in enumerate(counters):
            value, unit = launch.metrics[name]
            name = DURATION if name == "Duration" else name
            rows.add(
                "metrics",
                {
                    "name": name,
                    "correlation": correlation,
                    "value": value,
                    "unit": unit,
                    "position": position,
                },
            )
        devices[launch.pid, launch.device] = _device(launch)
    for (pid, _), device in devices.items():
        processes[pid].add("devices", device)
    for rows in processes.values():
        rows.finish()
    sink.epochs_ns.add(None)
    sink.note(
        "no_timeline",
        "Nsight Compute times only the kernels that it measures, one by one, so they are laid end to end here.",
        "For idle time and steps, record with `gputime PROGRAM`.",
    )


def _device(launch: Launch) -> dict[str, Any]:
    capability = re.fullmatch(r"(\d{1,2})(?:[.,](\d)0*)?", launch.capability)
    return {
        "device": launch.device or 0,
        "name": launch.gpu_name,
        "compute_major": int(capability[1]) if capability else None,
        "compute_minor": int(capability[2] or 0) if capability else None,
        "multiprocessors": launch.first_of(_MULTIPROCESSORS),
    }


def _in_base_unit(unit: str) -> tuple[int, str | None]:
    """Returns the factor that leads to CUPTI's own unit, and that unit."""
    if time := _TIME.fullmatch(unit):
        return NS_PER_UNIT[time[1]], "nsecond"
    if scaled := _SCALED.fullmatch(unit):
        return _PREFIXES[scaled[1]], scaled[2].lower() + (
            "/second" if scaled[3] == "/s" else scaled[3] or ""
        )
    return 1, "percent" if unit == "%" else unit or None
