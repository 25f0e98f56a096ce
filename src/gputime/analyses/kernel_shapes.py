"""Each kernel's launch shapes, and how well they fill the GPU."""

from dataclasses import dataclass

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
    for (
        name,
        blocks,
        threads,
        registers,
        shared,
        carveout,
        launches,
        ns,
        sms,
        *sm,
        most_blocks,
    ) in rows:
        fit = None
        if all(each is not None and each >= 0 for each in (registers, shared, *sm)) and sm[2]:
            multiprocessor = Multiprocessor((sm[0], sm[1]), sm[2], sm[3], sm[4], most_blocks)
            fit = occupancy(multiprocessor, int(threads), registers, shared, carveout)
        shapes.append(
            Shape(name, int(blocks), int(threads), registers, shared, launches, ns, sms, fit)
        )
    return shapes
