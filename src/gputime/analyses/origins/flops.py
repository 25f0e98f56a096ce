"""Floating-point operations, counted from the shapes of operators, against the GPU's peak."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gputime.analyses.origins.totals import OriginTotal, origin_totals
from gputime.analyses.totals.reducers import Tables
from gputime.cuda.peaks import peak_flops_per_s, precision_of
from gputime.frameworks.framework import KernelKind
from gputime.frameworks.pytorch_flops import flops_of
from gputime.frameworks.vendor_libraries import TF32_KERNELS
from gputime.model.kernel_kinds import kernel_kind
from gputime.model.run import Device, ProcessModel

OperatorKey = tuple[str | None, str | None]  # a name and its inputs

_COUNTED_KINDS = (KernelKind.MATRIX_PRODUCT, KernelKind.CONVOLUTION, KernelKind.ATTENTION)
_NEGLIGIBLE = 0.02


class OperatorFlops(NamedTuple):
    flops: int  # of all the calls
    model_flops: float  # without those that activation checkpointing repeats
    ns: int
    peak_flops_per_s: float | None


@dataclass(frozen=True)
class StepFlops:
    flops: int  # in a step
    flops_per_s: float
    utilisation: float | None  # the model FLOP utilisation; None if the GPU's peak is not known
    is_lower_bound: bool  # some matrix kernels had no operator, as in graphs and compiled code


class FlopCount:
    def __init__(self, process: ProcessModel, tables: Tables) -> None:
        self._totals = list(origin_totals(process, tables.work))
        devices = set(tables.work.groups["device"].tolist())
        self._device_count = len(devices)
        gpu = process.run.devices.get((process.number, min(devices, default=None)), Device())
        calls: Counter[OperatorKey] = Counter()
        for id, count in tables.ranges.ended.rows("label", "count"):
            calls[tables.ranges.labels[id].name, tables.ranges.labels[id].inputs] += count
        work: dict[OperatorKey, list[OriginTotal]] = {}
        for total in self._totals:
            work.setdefault((total.origin.operator, total.origin.inputs), []).append(total)
        self.operators = {
            key: found for key, own in work.items() if (found := _flops(key, calls[key], own, gpu))
        }

    def in_a_step(self, steps: int, step_ns: int) -> StepFlops | None:
        """`steps` is the number of steps in the tables, and `step_ns` the time of one that was not watched."""
        if not (own := self.operators.values()) or step_ns <= 0:
            return None
        flops, seconds = sum(each.flops for each in own) // steps, step_ns / 1e9
        at_peak_s = sum(each.model_flops / (each.peak_flops_per_s or 1) for each in own) / steps
        has_peaks = all(each.peak_flops_per_s for each in own)
        missed_ns = sum(
            each.elapsed_ns
            for each in self._totals
            if kernel_kind(each.label.name) in _COUNTED_KINDS
            and (each.origin.operator, each.origin.inputs) not in self.operators
        )
        return StepFlops(
            flops,
            flops / seconds,
            at_peak_s / seconds / self._device_count if has_peaks else None,
            missed_ns > _NEGLIGIBLE * sum(each.ns for each in own),
        )


def _flops(
    key: OperatorKey, calls: int, work: Sequence[OriginTotal], gpu: Device
) -> OperatorFlops | None:
    name, inputs = key
    if not (name and calls and (one := flops_of(name, inputs))):
        return None
    repeated = sum(each.pieces for each in work if each.origin.is_recomputed) / sum(
        each.pieces for each in work
    )
    uses_tf32 = any(re.search(TF32_KERNELS, each.label.name) for each in work)
    return OperatorFlops(
        calls * one.operations,
        calls * one.operations * (1 - repeated),
        sum(each.elapsed_ns for each in work),
        peak_flops_per_s(gpu.name, precision_of(one.dtype, uses_tf32)),
    )
