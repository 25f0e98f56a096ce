"""Metrics that are made of counters: nvprof's, and those of our sets."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct

from gputime.cuda.nvprof_metrics import EVENT

NO_UNIT = "-"
DURATION = "duration"
_COUNTER = re.compile(r"[A-Za-z][\w.]*__[\w.]+")
_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
_AT_PEAK = ".sum.peak_sustained_elapsed.per_second"
_TENSOR = "sm__ops_path_tensor_src_"


class Metric(Struct, frozen=True):
    name: str
    unit: str
    formula: str  # `2*a + b / 100`: all before the slash, divided by all after it

    @property
    def counters(self) -> list[str]:
        return _COUNTER.findall(self.formula)

    def __str__(self) -> str:
        return f"{self.name} {self.unit} {self.formula}"


# Each generation of tensor cores groups its types differently. On Blackwell, fp4 and fp4_fp6 are
# different instructions. A type is left out where the chip also has one that overlaps it.
_TENSOR_TYPES = {
    "fp16": (),
    "fp16_dst_fp16": ("fp16",),
    "fp16_dst_fp32": ("fp16",),
    "fp16_bf16_tf32_dst_fp32": ("fp16", "fp16_dst_fp32"),
    "bf16_dst_fp32": (),
    "tf32_dst_fp32": (),
    "fp64": (),
    "fp8": (),
    "fp8_dst_fp16": ("fp8",),
    "fp8_dst_fp32": ("fp8",),
    "fp4_fp6_fp8_dst_fp16": ("fp8", "fp8_dst_fp16"),
    "fp4_fp6_fp8_dst_fp32": ("fp8", "fp8_dst_fp32"),
    "fp4_fp6_dst_fp16": (),
    "fp4_fp6_dst_fp32": (),
    "fp4_dst_fp32": (),
    "int8": (),
    "int4": (),
    "int1": (),
}
TENSOR_OPERATIONS = "flop_count_tensor"


def tensor_formula(has_counter: Callable[[str], object]) -> str:
    """Returns the sum that counts each operation of a chip's tensor cores once, or "" if it has none."""
    counters = {name: f"{_TENSOR}{name}.sum" for name in _TENSOR_TYPES}
    present = [name for name, counter in counters.items() if has_counter(counter)]
    return " + ".join(
        counters[name] for name in present if set(_TENSOR_TYPES[name]).isdisjoint(present)
    )


# A chip takes the first formula whose counters it has.
OURS: Mapping[str, tuple[str, tuple[str, ...]]] = {
    DURATION: ("nsecond", ("gpu__time_duration.sum",)),
    "dram_bytes": ("byte", ("dram__bytes.sum",)),
    "l2_bytes": ("byte", ("lts__t_bytes.sum",)),
    TENSOR_OPERATIONS: (NO_UNIT, (tensor_formula(lambda counter: True),)),
    "dram_busy": ("percent", ("dram__throughput" + _OF_PEAK,)),
    "l2_busy": ("percent", ("lts__t_sectors" + _OF_PEAK,)),
    "l1_busy": ("percent", ("l1tex__data_pipe_lsu_wavefronts" + _OF_PEAK,)),
    "issue_busy": ("percent", ("smsp__issue_active" + _OF_PEAK,)),
    "fp32_busy": ("percent", ("sm__pipe_fma_cycles_active" + _OF_PEAK,)),
    "fp64_busy": ("percent", ("sm__pipe_fp64_cycles_active" + _OF_PEAK,)),
    "integer_busy": ("percent", ("sm__pipe_alu_cycles_active" + _OF_PEAK,)),
    "special_busy": ("percent", ("sm__inst_executed_pipe_xu" + _OF_PEAK,)),
    "tensor_busy": ("percent", ("sm__pipe_tensor_cycles_active" + _OF_PEAK,)),
    "peak_dram_throughput": ("byte/second", ("dram__bytes" + _AT_PEAK,)),
    "peak_flops_per_cycle": (
        NO_UNIT,
        ("2*sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained",),
    ),
    "cycles_per_second": (NO_UNIT, ("sm__cycles_elapsed.avg.per_second",)),
}
SAMPLED: Mapping[str, tuple[str, tuple[str, ...]]] = {
    "sm_active": ("percent", ("sm__cycles_active" + _OF_PEAK,)),
    "tensor_active": (
        "percent",
        tuple(f"sm__pipe_tensor_cycles_active{kind}{_OF_PEAK}" for kind in ("_realtime", "")),
    ),
    "dram_read": ("byte/second", ("dram__bytes_read.sum.per_second",)),
    "dram_write": ("byte/second", ("dram__bytes_write.sum.per_second",)),
}
MEMORY_SHARES = ("dram_busy", "l2_busy", "l1_busy")
COMPUTE_SHARES = (
    "issue_busy",
    "fp32_busy",
    "fp64_busy",
    "integer_busy",
    "special_busy",
    "tensor_busy",
)
FLOP_COUNTS = ("flop_count_sp", "flop_count_dp", "flop_count_hp", TENSOR_OPERATIONS)
ROOFLINE = (
    DURATION, "dram_bytes", *FLOP_COUNTS, *MEMORY_SHARES, *COMPUTE_SHARES, "peak_dram_throughput",
    "peak_flops_per_cycle", "cycles_per_second",
)  # fmt: skip
# Newer chips spell some counters differently.
RESPELLINGS = (
    (r"^(dram__(?:bytes|sectors))_(read|write)", r"\1_op_\2"),
    (r"^smsp__inst_executed_pipe_fp16\b", "sm__inst_executed_pipe_fma_type_fp16"),
)


@cache
def legacy_metrics() -> dict[str, Metric]:
    lines = Path(__file__).with_name("legacy.tsv").read_text("utf-8").splitlines()
    metrics = (Metric(*line.split("\t")) for line in lines if not line.startswith("#"))
    return {each.name: each for each in metrics}


def metric_sets() -> dict[str, tuple[str, ...]]:
    """A chip measures those members that it has. The links' counters are not about one kernel."""
    legacy = legacy_metrics()
    return {
        "roofline": ROOFLINE,
        "memory": ("dram_read_bytes", "dram_write_bytes", "dram_busy", "l2_bytes"),
        "occupancy": ("achieved_occupancy", "sm_efficiency", "eligible_warps_per_cycle", "ipc"),
        "stalls": tuple(name for name in legacy if name.startswith("stall_")),
        "all": tuple(name for name in legacy if not name.startswith(("nvlink", "pcie", EVENT))),
        EVENT + "all": tuple(name for name in legacy if name.startswith(EVENT)),
    }


def forms_of(name: str, own: Mapping[str, tuple[str, tuple[str, ...]]] = OURS) -> list[Metric]:
    if name in own:
        unit, formulas = own[name]
        return [Metric(name, unit, formula) for formula in formulas]
    return [legacy_metrics()[name]] if name in legacy_metrics() else []


def adds_up(name: str) -> bool:
    """Whether two kernels' values sum to that of both, as counts do and rates do not."""
    metric = next(iter(forms_of(name)), Metric(name, NO_UNIT, name))
    counters = metric.counters
    return (
        bool(counters)
        and "/" not in metric.formula
        and all(each.endswith(".sum") for each in counters)
    )
