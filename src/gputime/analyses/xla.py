"""What XLA, under JAX and TensorFlow, does of its own accord. It marks its work with NVTX."""

from gputime.analyses.intervals import Intervals
from gputime.analyses.summaries import RangeSummary
from gputime.profile.profile import Profile

_DOMAIN = "TSL"


def runs_xla(process: Profile) -> bool:
    return process.has("ranges") and bool(
        process.rows(f"FROM ranges WHERE domain = '{_DOMAIN}' LIMIT 1")
    )


def compilations(process: Profile) -> Intervals:
    """They hold the trial runs of its autotuner."""
    if not process.has("ranges"):
        return Intervals.of([])
    spans = process.arrays(
        "SELECT start_ns, end_ns FROM ranges "
        f"WHERE domain = '{_DOMAIN}' AND name LIKE 'XlaCompile:%' AND end_ns NOT NULL"
    )
    return Intervals.union_of(spans["start_ns"], spans["end_ns"])


def is_users_call(process: Profile) -> str:
    """SQL over `calls`. XLA's own scraps of pinned memory are beyond the user's reach."""
    return "name <> 'cuMemFreeHost'" if runs_xla(process) else "true"


def is_inner_range(row: RangeSummary) -> bool:
    """Of its thousands of ranges, only those of a running module stand for the user's functions."""
    return row.domain == _DOMAIN and not (row.name.startswith("XlaModule") and row.gpu_ns)
