"""Findings about the user's own kernels. Nobody can act on the shape of a vendor's."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from gputime.analyses.findings.finding import Finding, Subject, at
from gputime.analyses.kernel_shapes import Shape, kernel_shapes
from gputime.profile.database import literal
from gputime.symbols.libraries import is_vendor_kernel
from gputime.symbols.spelling import bare_name
from gputime.units import counted, format_bytes

_SHORTEST_NS = 20_000  # a shorter kernel is mostly latency, whatever its shape
_ENOUGH_OCCUPANCY = 0.5
_OCCUPANCY_FIXES = {
    "registers": "Use fewer registers (__launch_bounds__, -maxrregcount), unless it is compute-bound.",
    "shared memory": "Use less shared memory a block, or more threads to share it.",
    "blocks": "Use at least 64 threads a block.",
    "warps": "Use 128 to 512 threads a block.",
}


def kernel_findings(subject: Subject) -> Iterator[Finding]:
    shapes = kernel_shapes(
        subject.process, f"{subject.on_device} AND end_ns - start_ns >= {_SHORTEST_NS}"
    )
    own = [shape for shape in shapes if not is_vendor_kernel(shape.name)]
    # Kernels that run side by side fill the GPU between them.
    alone = min(
        1, subject.time.account.parts["kernels"] / max(1, sum(each.total_ns for each in shapes))
    )

    shape, ns = _worst(own, lambda each: max(0, alone - each.blocks / each.multiprocessors) * alone)
    if shape and subject.matters(ns):
        place = subject.place_of_work("kernels", f"name = {literal(shape.name)}")
        yield Finding(
            "small_grid",
            f"{bare_name(shape.name)}{at(place)} runs {counted(shape.blocks, 'block')} on a GPU with "
            f"{shape.multiprocessors} multiprocessors.",
            f"Split its work into at least {shape.multiprocessors} blocks, or run several side by side.",
            ns,
            place,
            {
                "kernel": shape.name,
                "blocks": shape.blocks,
                "multiprocessors": shape.multiprocessors,
            },
        )

    shape, ns = _worst(own, lambda each: _occupancy_loss(each) * alone)
    if shape and shape.occupancy and subject.matters(ns):
        place = subject.place_of_work("kernels", f"name = {literal(shape.name)}")
        limit = shape.occupancy.limit
        cause = {
            "registers": f"its {shape.registers} registers a thread",
            "shared memory": f"its {format_bytes(shape.shared_bytes)} of shared memory a block",
        }.get(limit, f"its {counted(shape.threads, 'thread')} a block")
        yield Finding(
            "low_occupancy",
            f"{bare_name(shape.name)}{at(place)} is held to {shape.occupancy.share:.0%} occupancy by {cause}.",
            _OCCUPANCY_FIXES[limit],
            ns,
            place,
            {"kernel": shape.name, "occupancy": shape.occupancy.share, "limit": limit},
        )


def _occupancy_loss(shape: Shape) -> float:
    """Nothing is lost where the whole grid is resident anyway."""
    fit = shape.occupancy
    if not fit or not fit.blocks or shape.blocks <= fit.blocks * shape.multiprocessors:
        return 0
    return max(0, 1 - fit.share / _ENOUGH_OCCUPANCY) / 2


def _worst(shapes: list[Shape], lost_share: Callable[[Shape], float]) -> tuple[Shape | None, int]:
    """The worst shape of the kernel that loses most, and what that kernel loses in all."""
    by_name = defaultdict(list)
    for shape in shapes:
        by_name[shape.name].append((shape.total_ns * lost_share(shape), shape))
    losses = max(by_name.values(), key=lambda each: sum(ns for ns, _ in each), default=[])
    if not losses:
        return None, 0
    return max(losses, key=lambda each: each[0])[1], round(sum(ns for ns, _ in losses))
