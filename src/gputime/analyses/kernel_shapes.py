"""Each kernel's launch shapes, and how well they fill the GPU."""

from dataclasses import dataclass
from typing import Any

from gputime.cuda.occupancy import Multiprocessor, Occupancy, occupancy
from gputime.profile.profile import Profile

BLOCKS_SQL = "(grid_x::DOUBLE * grid_y * grid_z)"


@dataclass(frozen=True)
class Shape:
    name: str
    blocks: int
    threads: int
    registers: int | None
    shared_bytes: int | None
    launches: int
    total_ns: int
    multiprocessors: int
    occupancy: Occupancy | None


def kernel_shapes(process: Profile, condition: str) -> list[Shape]:
    """Longest first. Empty where the source does not describe its GPUs."""
    if not (process.has("kernels") and process.has("devices")):
        return []
    rows = process.rows(
        f"""
        SELECT shapes.* EXCLUDE (device), multiprocessors, compute_major, compute_minor, warps_per_sm,
               registers_per_sm, shared_bytes_per_sm, blocks_per_sm
        FROM (
            SELECT device, name, {BLOCKS_SQL} AS blocks, block_x::DOUBLE * block_y * block_z AS threads, registers,
                   static_shared_bytes + coalesce(dynamic_shared_bytes, 0), carveout_percent,
                   count(*), sum(end_ns - start_ns) AS total_ns
            FROM kernels WHERE end_ns NOT NULL AND {condition} GROUP BY ALL
        ) AS shapes JOIN devices USING (device)
        WHERE blocks > 0 AND threads > 0 AND multiprocessors > 0 ORDER BY total_ns DESC LIMIT 10000
        """
    )
    shapes = []
    for name, blocks, threads, registers, shared, carveout, launches, ns, sms, *limits in rows:
        fit = _occupancy(limits, int(threads), registers, shared, carveout)
        shapes.append(
            Shape(name, int(blocks), int(threads), registers, shared, launches, ns, sms, fit)
        )
    return shapes


def _occupancy(
    limits: list[Any], threads: int, registers: Any, shared_bytes: Any, carveout_percent: int | None
) -> Occupancy | None:
    """None where the source lacks a figure."""
    major, minor, sm_warps, sm_registers, sm_shared_bytes, sm_blocks = limits
    needed = (registers, shared_bytes, major, minor, sm_warps, sm_registers, sm_shared_bytes)
    if not sm_warps or any(each is None or each < 0 for each in needed):
        return None
    sm = Multiprocessor((major, minor), sm_warps, sm_registers, sm_shared_bytes, sm_blocks)
    return occupancy(sm, threads, registers, shared_bytes, carveout_percent)
