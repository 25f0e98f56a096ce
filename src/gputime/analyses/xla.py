"""What XLA, under JAX and TensorFlow, does of its own accord. It marks its work with NVTX."""

import re

from gputime.analyses.intervals import Intervals
from gputime.analyses.summaries import RangeSummary
from gputime.profile.database import literal
from gputime.profile.profile import Profile

_DOMAIN = "TSL"
IS_USERS_RANGE_SQL = f"domain IS DISTINCT FROM '{_DOMAIN}'"
_IS_COMPILING = f"domain = '{_DOMAIN}' AND name LIKE 'XlaCompile:%' AND end_ns NOT NULL"
# The modules that its autotuner tries out have no program id.
_RUNNING_FUNCTION = re.compile(r"XlaModule:#(?:.*,)?hlo_module=(.+),program_id=\d+#")


def runs_xla(process: Profile) -> bool:
    return process.has("ranges") and bool(
        process.rows(f"FROM ranges WHERE domain = '{_DOMAIN}' LIMIT 1")
    )


def compilations(process: Profile) -> Intervals:
    """They hold the trial runs of its autotuner."""
    if not process.has("ranges"):
        return Intervals.of([])
    spans = process.arrays(f"SELECT start_ns, end_ns FROM ranges WHERE {_IS_COMPILING}")
    return Intervals.union_of(spans["start_ns"], spans["end_ns"])


def is_users_call(process: Profile) -> str:
    """SQL over `calls`. XLA's own scraps of pinned memory are beyond the user's reach."""
    return "name <> 'cuMemFreeHost'" if runs_xla(process) else "true"


def is_own_range(row: RangeSummary) -> bool:
    return row.domain == _DOMAIN


def runs_function_sql(function: str) -> str:
    """Over `ranges`."""
    return f"regexp_extract(name, {literal(_RUNNING_FUNCTION.pattern)}, 1) = nullif({literal(function)}, '')"


def most_compiled(process: Profile) -> tuple[str, int]:
    """The function whose compiling took longest, and how often it was compiled."""
    name, count = process.row(
        f"""
        SELECT regexp_extract(name, 'module=([^,#]*)', 1), count(*) FROM ranges WHERE {_IS_COMPILING}
        GROUP BY ALL ORDER BY sum(end_ns - start_ns) DESC, 1 LIMIT 1
        """
    )
    return name, count


def function_run_in(range_name: str) -> str | None:
    """Of its thousands of ranges, only these stand for the user's functions."""
    match = _RUNNING_FUNCTION.fullmatch(range_name)
    return match[1] if match else None
