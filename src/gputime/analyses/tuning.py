"""When Triton or torch.compile tried out kernels. Their Python frames give them away."""

from gputime.analyses.intervals import Intervals
from gputime.profile.profile import Profile

_IS_TUNER = r"""(regexp_matches(file, 'triton.runtime.autotuner\.py$') AND function LIKE '%_bench'
                 OR regexp_matches(file, '_inductor.runtime.benchmarking\.py$'))"""
_LONGEST_PAUSE_NS = 10_000_000  # between two calls of one trial


def tuning_spans(process: Profile) -> Intervals:
    if not (process.has("frames") and process.rows(f"FROM frames WHERE {_IS_TUNER} LIMIT 1")):
        return Intervals.of([])
    starts, ends = process.arrays(
        f"""
        WITH RECURSIVE tuning AS (
            SELECT stack FROM frames WHERE {_IS_TUNER}
            UNION SELECT frames.stack FROM frames JOIN tuning ON parent = tuning.stack
        )
        SELECT start_ns, end_ns FROM calls SEMI JOIN tuning USING (stack) WHERE start_ns <= end_ns
        """
    ).values()
    joined = Intervals.union_of(starts, ends + _LONGEST_PAUSE_NS)
    return Intervals.union_of(joined.starts, joined.ends - _LONGEST_PAUSE_NS)
