"""Theoretical occupancy: how many blocks of a kernel fit on one multiprocessor, and why no more."""

from dataclasses import dataclass

_WARP = 32
_REGISTER_GRAIN = 256
_BLOCKS_PER_SM = {
    (7, 5): 16,
    (8, 6): 16,
    (8, 7): 16,
    (8, 9): 24,
    (11, 0): 24,
    (12, 0): 24,
    (12, 1): 24,
}
_CARVEOUTS_KIB = (0, 8, 16, 32, 64, 100, 132, 164, 196, 228)


@dataclass(frozen=True)
class Multiprocessor:
    capability: tuple[int, int]
    warps: int
    registers: int
    shared_bytes: int
    blocks: int | None = None


@dataclass(frozen=True)
class Occupancy:
    blocks: int
    share: float  # of the multiprocessor's warps
    limit: str  # "warps", "registers", "shared memory" or "blocks"


def occupancy(
    sm: Multiprocessor,
    threads: int,
    registers: int,
    shared_bytes: int,
    carveout_percent: int | None = None,
) -> Occupancy:
    warps = _round_up(threads, _WARP) // _WARP
    limits = {
        "warps": sm.warps // warps,
        "blocks": sm.blocks
        or _BLOCKS_PER_SM.get(sm.capability, 32 if sm.capability >= (5, 0) else 16),
    }
    if registers:
        # Each scheduler has its own share of the registers, and a warp cannot straddle two.
        schedulers = 2 if sm.capability == (6, 0) else 4
        per_warp = _round_up(registers * _WARP, _REGISTER_GRAIN)
        limits["registers"] = sm.registers // schedulers // per_warp * schedulers // warps
    reserved, grain = (1024, 128) if sm.capability >= (8, 0) else (0, 256)
    if per_block := _round_up(shared_bytes + reserved, grain):
        limits["shared memory"] = _shared_bytes(sm, per_block, carveout_percent) // per_block
    limit = min(limits, key=limits.__getitem__)
    return Occupancy(limits[limit], limits[limit] * warps / sm.warps, limit)


def _shared_bytes(sm: Multiprocessor, per_block: int, carveout_percent: int | None) -> int:
    if carveout_percent is None or sm.capability < (7, 0):
        return sm.shared_bytes
    wanted = max(per_block, sm.shared_bytes * carveout_percent // 100)
    smallest = 32 if sm.capability == (7, 5) else 0
    sizes = (kib * 1024 for kib in _CARVEOUTS_KIB if kib >= smallest and kib * 1024 >= wanted)
    return min(sm.shared_bytes, next(sizes, sm.shared_bytes))


def _round_up(value: int, grain: int) -> int:
    return -(-value // grain) * grain
