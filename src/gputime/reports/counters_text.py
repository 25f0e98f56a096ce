"""Counters and samples, as tables."""

from collections.abc import Iterator, Sequence

from gputime.analyses.counters.by_kernel import KernelCounters, RangeCounters
from gputime.analyses.counters.samples import Sampled
from gputime.counters.definitions import ROOFLINE
from gputime.reports.bars import SPARK_LEVELS
from gputime.reports.names import short_names
from gputime.reports.tables import NOT_IN_BRIEF, Row, Table
from gputime.reports.wording.counters import Counters
from gputime.units import counted, format_measure, format_share

_LIMITS = {"dram": "DRAM", "l2": "L2", "l1": "L1", "fp32": "FP32", "fp64": "FP64"}
_PARTS = {
    "dram": "DRAM bandwidth",
    "l2": "L2 bandwidth",
    "l1": "L1 or shared memory",
    "issue": "its instruction count",
    "fp32": "FP32 arithmetic",
    "fp64": "FP64 arithmetic",
    "integer": "integer arithmetic",
    "special": "special functions",
    "tensor": "the tensor cores",
}
_STALLS = {
    "stall_memory_dependency": "waiting for memory",
    "stall_memory_throttle": "waiting for the memory queue",
    "stall_constant_memory_dependency": "waiting for constant memory",
    "stall_exec_dependency": "waiting for earlier results",
    "stall_inst_fetch": "waiting for instructions",
    "stall_sync": "waiting at a barrier",
    "stall_texture": "waiting for a texture",
    "stall_pipe_busy": "computing",
    "stall_not_selected": "computing",
    "stall_sleeping": "sleeping",
    "stall_other": "stalled for other reasons",
}
_MINOR_STALL_PERCENT, _MAIN_STALL_PERCENT = 5, 30
_WEIGHT = 12  # whoever asked for counters wants them before the other tables


def counter_tables(counters: Counters | None, asked_for: Sequence[str], brief: bool) -> list[Table]:
    if not counters:
        return []
    rooflines = [
        Row(
            [
                roofline.bound,
                f"{format_share(roofline.share_of_peak)} {_LIMITS.get(roofline.limit, roofline.limit)}",
                format_measure(roofline.flops_per_byte, None),
                format_measure(roofline.flops_per_s, "flop/second"),
                format_measure(roofline.dram_bytes_per_s, "byte/second"),
            ],
            each.name,
            _bottleneck(each),
        )
        for each in counters.kernels
        if (roofline := each.roofline)
    ]
    # The roofline's table says what its own metrics mean.
    hidden = set(ROOFLINE) - set(asked_for) if brief and rooflines else set()
    names = short_names([each.name for each in counters.kernels], 40)
    by_kernel = [
        row
        for each in counters.kernels
        for row in _kernel_rows(each, names[each.name], hidden, brief)
    ]
    by_range = [row for each in counters.ranges or () for row in _range_rows(each)]
    return [
        Table(
            "Roofline",
            ("Bound", "Of peak", "FLOP/B", "Compute", "DRAM"),
            rooflines,
            _WEIGHT,
            ("DRAM", "FLOP/B", "Compute"),
            True,
        ),
        Table("Counters by range", ("Value",), by_range, _WEIGHT),
        Table(
            "Counters by kernel",
            ("Mean", "Min", "Max"),
            by_kernel,
            NOT_IN_BRIEF if by_range else _WEIGHT,
        ),
    ]


def _bottleneck(kernel: KernelCounters) -> str:
    if kernel.roofline and kernel.roofline.bound != "latency":
        return f"limited by {_PARTS.get(kernel.roofline.limit, kernel.roofline.limit)}"
    stalls = {name: each.mean or 0 for name, each in kernel.metrics.items() if name in _STALLS}
    if max(stalls.values(), default=0) >= _MAIN_STALL_PERCENT:
        return f"mostly {_STALLS[max(stalls, key=stalls.__getitem__)]}"
    return "no part of the GPU is busy" if kernel.roofline else ""


def _kernel_rows(kernel: KernelCounters, name: str, hidden: set[str], brief: bool) -> Iterator[Row]:
    shown = {
        metric: spread
        for metric, spread in kernel.metrics.items()
        if metric not in hidden
        and not (
            brief
            and metric in _STALLS
            and len(kernel.metrics) > 2
            and (spread.mean or 0) < _MINOR_STALL_PERCENT
        )
    }
    if shown:
        launches = f"{kernel.measured:,} of {counted(kernel.launches, 'launch', 'launches')}"
        yield Row(["", "", ""], name, ", ".join(filter(None, (_bottleneck(kernel), launches))))
    for metric, each in shown.items():
        yield Row(
            [format_measure(value, each.unit) for value in (each.mean, each.min, each.max)],
            f"  {metric}",
        )


def _range_rows(range_: RangeCounters) -> Iterator[Row]:
    estimated = f", {range_.estimated:,} estimated" if range_.estimated else ""
    yield Row(
        [""],
        range_.name,
        f"{range_.measured:,} of {counted(range_.kernels, 'kernel')} measured{estimated}",
    )
    for metric, each in range_.metrics.items():
        yield Row([format_measure(each.value, each.unit)], f"  {metric}")


def sample_tables(samples: Sequence[Sampled]) -> list[Table]:
    several = len({(each.process, each.device) for each in samples}) > 1
    rows = [
        Row(
            [
                *(format_measure(value, each.unit) for value in (each.mean, each.min, each.max)),
                _sparkline(each),
            ],
            each.name,
            f"GPU {each.device} of process {each.process}" if several else "",
        )
        for each in samples
        if each.max or not each.name.startswith("throttled")
    ]
    return [Table("Sampled", ("Mean", "Min", "Max", "Over time"), rows, _WEIGHT)]


def _sparkline(sampled: Sampled) -> str:
    top = 100 if sampled.unit == "percent" else sampled.max or 1
    return "".join(
        " "
        if value is None
        else SPARK_LEVELS[max(0, min(len(SPARK_LEVELS) - 1, int(len(SPARK_LEVELS) * value / top)))]
        for value in sampled.over_time
    )
