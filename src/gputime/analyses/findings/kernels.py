"""Findings about the user's own kernels. Nobody can act on the grid of a library's kernel."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import CommonFields, Subject
from gputime.cuda.occupancy import Multiprocessor, Occupancy, occupancy
from gputime.model.kernel_kinds import is_vendor_kernel
from gputime.model.labels import LaunchShape
from gputime.model.run import Device

_ENOUGH_OCCUPANCY = 0.5


@dataclass(frozen=True, kw_only=True)
class SmallGrid(Flaw):
    kernel: str
    blocks: int
    multiprocessors: int


@dataclass(frozen=True, kw_only=True)
class LowOccupancy(Flaw):
    kernel: str
    occupancy: Occupancy
    threads: int
    registers: int | None
    shared_bytes: int | None


@dataclass(frozen=True)
class _Shaped:
    """The launches of one kernel with one grid and block."""

    label_id: int
    name: str
    shape: LaunchShape
    blocks: int
    total_ns: int
    multiprocessors: int  # that its context may use


def small_grid(subject: Subject) -> SmallGrid | None:
    worst = _worst(subject, lambda each, alone: max(0, alone - each.blocks / each.multiprocessors))
    if not worst:
        return None
    kernel, fields = worst
    return SmallGrid(
        kernel=kernel.name,
        blocks=kernel.blocks,
        multiprocessors=kernel.multiprocessors,
        step_after_fix_ns=subject.step_without(fields["at_stake_ns"], at_least=0.6),
        **fields,
    )


def low_occupancy(subject: Subject) -> LowOccupancy | None:
    def lost_share(kernel: _Shaped, _: float) -> float:
        fit = _occupancy(subject.gpu, kernel.shape)
        # Nothing is lost where the whole grid is resident anyway.
        if not fit or not fit.blocks or kernel.blocks <= fit.blocks * kernel.multiprocessors:
            return 0
        return max(0, 1 - fit.share / _ENOUGH_OCCUPANCY) / 2

    if not (worst := _worst(subject, lost_share)) or not (
        fit := _occupancy(subject.gpu, worst[0].shape)
    ):
        return None
    kernel, fields = worst
    return LowOccupancy(
        kernel=kernel.name,
        occupancy=fit,
        threads=int(kernel.shape.threads or 0),
        registers=kernel.shape.registers,
        shared_bytes=kernel.shape.shared_bytes,
        **fields,
    )


def _worst(
    subject: Subject, lost_share: Callable[[_Shaped, float], float]
) -> tuple[_Shaped, CommonFields] | None:
    """Finds the kernel that loses most time. Returns its worst launch shape and the flaw's fields.

    Returns None if the kernel's loss, summed over all its shapes, is too small to report.
    """
    if (whole := subject.gpu.multiprocessors or 0) <= 0:
        return None
    green = subject.process.model.run.green_contexts
    kernels = [
        _Shaped(
            id,
            label.name,
            label.shape,
            int(label.shape.blocks or 0),
            ns,
            green.get((subject.number, label.shape.context), whole),
        )
        for id, ns in subject.work.groups.sum_by("label", "elapsed_ns").items()
        if (label := subject.work.labels[id]).shape
        and min(label.shape.blocks or 0, label.shape.threads or 0) > 0
    ]
    # Kernels that run side by side fill the GPU between them.
    alone = min(
        1, subject.time.totals.times.kernels / max(1, sum(each.total_ns for each in kernels))
    )
    by_name = defaultdict(list)
    for kernel in sorted(kernels, key=lambda each: -each.total_ns):
        if not is_vendor_kernel(kernel.name):
            by_name[kernel.name].append(
                (kernel.total_ns * (lost_share(kernel, alone) * alone), kernel)
            )
    losses = max(by_name.values(), key=lambda each: sum(ns for ns, _ in each), default=[])
    if not subject.matters(lost_ns := round(sum(ns for ns, _ in losses))):
        return None
    worst = max(losses, key=lambda each: each[0])[1]
    return worst, subject.blame(lost_ns, subject.work.groups.among("label", [worst.label_id]))


def _occupancy(device: Device, shape: LaunchShape) -> Occupancy | None:
    """Returns the launch shape's theoretical occupancy, or None if the profile lacks an input."""
    needed = (
        shape.registers, shape.shared_bytes, device.compute_major, device.compute_minor,
        device.warps_per_sm, device.registers_per_sm, device.shared_bytes_per_sm,
    )  # fmt: skip
    known = [each for each in needed if each is not None and each >= 0]
    if len(known) < len(needed) or not device.warps_per_sm:
        return None
    registers, shared_bytes, major, minor, warps, sm_registers, sm_shared_bytes = known
    sm = Multiprocessor((major, minor), warps, sm_registers, sm_shared_bytes, device.blocks_per_sm)
    return occupancy(sm, int(shape.threads or 0), registers, shared_bytes, shape.carveout_percent)
