import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from gputime.analyses.capture.losses import loss_problems, missing_kernels
from gputime.analyses.sweep.summary import summarise
from gputime.api.recording import record
from gputime.errors import GputimeError
from gputime.model.intervals import Intervals
from gputime.profile.profile import Profile
from gputime.recording.in_process import now_ns
from gputime.reports.tables import Row, Table
from gputime.reports.wording.capture import describe_problems
from gputime.system.gpu_contexts import cache_clearer, synchronise
from gputime.units import counted, format_time

_DEFAULT_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 0.1, 10, 1000


@dataclass(frozen=True)
class KernelTime:
    """A kernel, copy or memset. Its times are those of one launch."""

    name: str
    calls_per_run: float
    median_ns: float
    iqr_ns: float


@dataclass(frozen=True)
class Benchmark:
    """The GPU's busy time in one call of the function. Overlapping work counts once, and gaps are left out."""

    median_ns: float
    iqr_ns: float  # from the first quartile to the third
    runs_ns: list[int]
    kernels: list[KernelTime]

    def __repr__(self) -> str:
        rows = [
            Row(
                [format_time(each.median_ns), format_time(each.iqr_ns), f"{each.calls_per_run:g}"],
                each.name,
            )
            for each in self.kernels
        ]
        table = Table("GPU work", ("Median", "IQR", "Calls"), rows, has_kernel_names=True)
        head = f"{format_time(self.median_ns)} (IQR {format_time(self.iqr_ns)}, {counted(len(self.runs_ns), 'run')})"
        return "\n".join([head, *map(str, table.lines(len(rows), 100, full_names=False)[1:])])


def bench(
    function: Callable[[], object],
    *,
    runs: int | None = None,
    warm_up: int = 3,
    cold_cache: bool = False,
) -> Benchmark:
    """Times a callable by the timestamps of the GPU work that it launches.

    By default it runs for about 0.1 s, from 10 to 1,000 times. `cold_cache` clears the L2 cache of the
    current GPU before each run.
    """
    if warm_up < 0 or (runs is not None and runs < 1):
        raise ValueError("runs must be at least 1, and warm_up at least 0")
    for _ in range(warm_up):
        function()
    synchronise()
    spans: list[tuple[int, int]] = []
    with (
        cache_clearer() if cold_cache else nullcontext(lambda: None) as clear_cache,
        record() as profile,
    ):
        if warm_up:  # the first launch under CUPTI is slow too
            function()
            synchronise()
        deadline = time.monotonic() + _DEFAULT_SECONDS
        while len(spans) < (runs or (_MOST_RUNS if time.monotonic() < deadline else _FEWEST_RUNS)):
            clear_cache()
            began_ns = now_ns()
            function()
            spans.append((began_ns, now_ns()))
            synchronise()
    with profile:
        return _measured(profile._opened, spans)


def _measured(profile: Profile, spans: list[tuple[int, int]]) -> Benchmark:
    for problem in describe_problems(
        [*loss_problems(profile), *missing_kernels(summarise(profile))]
    ):
        raise GputimeError(f"The times would be wrong: {problem.message}", problem.fix)
    if profile.options.calls == "none":
        raise GputimeError("bench ties work to its runs by their CUDA calls.", "Drop --calls none.")
    # By its call, since the GPU's clock is only roughly the host's.
    work = profile.arrays(
        """
        SELECT name, start_ns, end_ns, called_ns FROM gpu_work
        JOIN (SELECT correlation, min(start_ns) AS called_ns FROM calls GROUP BY correlation) USING (correlation)
        WHERE end_ns NOT NULL ORDER BY called_ns
        """
    )
    rows = [np.arange(*np.searchsorted(work["called_ns"], span)) for span in spans]
    counted_rows = np.concatenate(rows)
    if not len(counted_rows):
        raise GputimeError(
            "The function launched no GPU work.",
            "Check that it runs on the GPU, and launches before it returns (in JAX, call block_until_ready).",
        )
    runs_ns = [
        Intervals.union_of(work["start_ns"][each], work["end_ns"][each]).total for each in rows
    ]
    durations: dict[str, list[int]] = {}
    for name, ns in zip(
        work["name"][counted_rows], (work["end_ns"] - work["start_ns"])[counted_rows], strict=True
    ):
        durations.setdefault(name, []).append(int(ns))
    kernels = [
        KernelTime(name, len(each) / len(spans), *_median_and_spread(each))
        for name, each in sorted(durations.items(), key=lambda item: -sum(item[1]))
    ]
    return Benchmark(*_median_and_spread(runs_ns), runs_ns, kernels)


def _median_and_spread(values: list[int]) -> tuple[float, float]:
    low, median, high = np.percentile(values, [25, 50, 75]).tolist()
    return median, high - low
