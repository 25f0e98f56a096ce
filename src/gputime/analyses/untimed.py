"""Stand-in times for kernels that have none: those replayed for counters, and those cut short."""

from gputime.analyses.counters import SHAPE_KEY
from gputime.counters.definitions import DURATION
from gputime.profile.profile import Profile

# Each starts at its launch or, with no calls, at the work before it. It lasts for the duration that
# was measured with its counters, or else for the mean of its kernel and shape.
STAND_INS_SQL = f"""(
    SELECT kernels.* REPLACE (
        coalesce(launched_ns, 0) AS start_ns,
        coalesce(launched_ns, 0) + greatest(1, coalesce(try_cast(measured_ns AS BIGINT), usual_ns)) AS end_ns)
    FROM (FROM kernels WHERE start_ns IS NULL) AS kernels
    ASOF LEFT JOIN (
        SELECT process, correlation, min(start_ns) AS launched_ns
        FROM (SELECT process, correlation, start_ns FROM calls
              UNION ALL SELECT process, correlation, start_ns FROM gpu_work)
        WHERE start_ns NOT NULL GROUP BY ALL
    ) AS marks ON marks.process = kernels.process AND marks.correlation <= kernels.correlation
    LEFT JOIN (
        SELECT process, correlation, max(value) AS measured_ns FROM metrics WHERE name = '{DURATION}' GROUP BY ALL
    ) AS measured ON measured.process = kernels.process AND measured.correlation = kernels.correlation
    LEFT JOIN (
        SELECT {SHAPE_KEY} AS shape, avg(end_ns - start_ns)::BIGINT AS usual_ns FROM kernels GROUP BY ALL
    ) ON shape = {SHAPE_KEY})"""


def count_untimed(profile: Profile, condition: str = "true") -> int:
    count: int = profile.row(
        f"SELECT count(*) FROM kernels WHERE start_ns IS NULL AND {condition}"
    )[0]
    return count


def with_stand_ins(profile: Profile, condition: str = "true") -> str:
    """SQL for the kernels, of which the untimed that meet the condition have stand-in times."""
    if not count_untimed(profile, condition):
        return "kernels"
    return f"""(
        FROM kernels WHERE start_ns NOT NULL OR NOT coalesce({condition}, false)
        UNION ALL FROM {STAND_INS_SQL} WHERE {condition})"""
