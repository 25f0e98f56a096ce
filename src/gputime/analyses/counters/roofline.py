"""What holds each kernel back, judged by the busiest part of the GPU."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from gputime.counters.definitions import (
    COMPUTE_SHARES,
    DURATION,
    FLOP_COUNTS,
    MEMORY_SHARES,
    ROOFLINE,
)
from gputime.profile.database import literals
from gputime.profile.profile import Profile

# The compiler loads constants with half-precision instructions, and the counters take those for arithmetic.
_MOST_MOVES_AS_FLOPS = 16  # for each thread
_BUSY_ENOUGH = 0.6  # below this no part is the limit, and the kernel is waiting


@dataclass(frozen=True)
class Roofline:
    bound: str  # memory, compute or latency
    limit: str  # the busiest part
    share_of_peak: float  # of that part
    dram_share: float | None  # None on a chip with no DRAM counters
    compute_share: float
    flops_per_byte: float | None
    flops_per_s: float | None
    dram_bytes_per_s: float | None
    peak_flops_per_s: float | None  # in single precision
    peak_bytes_per_s: float | None

    def speed_up(self, compute: float, bandwidth: float) -> float:
        """Returns the kernel's speed-up on a GPU with these multiples of compute and bandwidth.

        The speed-up ends where another resource becomes the bottleneck. The caches are assumed to
        scale with `compute`.
        """
        if self.bound == "latency":
            return 1.0
        on_chip = self.compute_share if self.limit == "dram" else self.share_of_peak
        return self.share_of_peak / max(on_chip / compute, (self.dram_share or 0) / bandwidth)


def roofline_of(profile: Profile) -> dict[str, Roofline]:
    """Returns each kernel's place on the roofline, by name. A long launch counts for more than a short one."""
    totals: defaultdict[str, dict[str, float]] = defaultdict(dict)
    means: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for kernel, metric, total, mean, threads in profile.rows(
        f"""
        SELECT kernels.name, metrics.name, sum(value), sum(value * ns) / sum(ns),
               sum(grid_x::DOUBLE * grid_y * grid_z * block_x * block_y * block_z)
        FROM metrics JOIN kernels USING (process, correlation)
        JOIN (SELECT process, correlation, value AS ns FROM metrics WHERE name = '{DURATION}' AND value > 0)
        USING (process, correlation)
        WHERE metrics.name IN ({literals(ROOFLINE)}) AND value NOT NULL GROUP BY ALL
        """
    ):
        if metric == "flop_count_hp" and total <= _MOST_MOVES_AS_FLOPS * (threads or 0):
            total = 0
        totals[kernel][metric], means[kernel][metric] = total, mean
    return {
        kernel: _judge(totals[kernel], mean)
        for kernel, mean in means.items()
        if "issue_busy" in mean and not mean.keys().isdisjoint(MEMORY_SHARES)
    }


def _judge(total: Mapping[str, float], mean: Mapping[str, float]) -> Roofline:
    shares = {name: mean[name] / 100 for name in (*MEMORY_SHARES, *COMPUTE_SHARES) if name in mean}
    limit = max(shares, key=shares.__getitem__)
    side = "memory" if limit in MEMORY_SHARES else "compute"
    counts = [total[name] for name in FLOP_COUNTS if name in total]
    flops, size, seconds = sum(counts), total.get("dram_bytes"), total[DURATION] / 1e9
    return Roofline(
        bound="latency" if shares[limit] < _BUSY_ENOUGH else side,
        limit=limit.removesuffix("_busy"),
        share_of_peak=shares[limit],
        dram_share=shares.get("dram_busy"),
        compute_share=max(shares.get(name, 0) for name in COMPUTE_SHARES),
        flops_per_byte=flops / size if counts and size else None,
        flops_per_s=flops / seconds if counts else None,
        dram_bytes_per_s=None if size is None else size / seconds,
        peak_flops_per_s=mean.get("peak_flops_per_cycle", 0) * mean.get("cycles_per_second", 0)
        or None,
        peak_bytes_per_s=mean.get("peak_dram_throughput"),
    )
