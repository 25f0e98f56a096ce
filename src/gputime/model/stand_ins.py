"""Stand-in times for kernels that have none: those replayed for counters, and those cut short."""

from gputime.counters.definitions import DURATION
from gputime.profile.profile import Profile
from gputime.profile.views import view_sql

SHAPE_KEY = (
    "hash(kernels.name, grid_x, grid_y, grid_z, block_x, block_y, block_z, dynamic_shared_bytes)"
)
_LONGEST_NS = 10**15  # a longer duration is a broken counter


def count_untimed(profile: Profile, condition: str = "true") -> int:
    (count,) = profile.row(f"SELECT count(*) FROM kernels WHERE start_ns IS NULL AND {condition}")
    return int(count)


def stand_ins_sql(profile: Profile) -> str:
    """Returns SQL for the untimed kernels, with times that stand in for theirs.

    Each starts at its launch or, with no calls, after the kernel before it and the set-up of counters.
    It lasts for the duration that was measured with its counters, or else for the mean of its kernel
    and shape. With neither, it has no end.
    """
    # A selection must not change them, so all this comes from the whole tables.
    calls, kernels, metrics, overheads = (
        f"({view_sql(table, profile.processes)})"
        for table in ("calls", "kernels", "metrics", "overheads")
    )
    start = f"coalesce(called_ns, greatest(earlier_ns, set_up_ns, {profile.manifest.from_ns or 0}))"
    return f"""(
        SELECT kernels.* REPLACE ({start} AS start_ns, {start} + coalesce(measured_ns, usual_ns) AS end_ns)
        FROM (FROM kernels WHERE start_ns IS NULL) AS kernels
        LEFT JOIN (
            SELECT process, correlation, min(start_ns) AS called_ns FROM {calls} GROUP BY ALL
        ) USING (process, correlation)
        LEFT JOIN (
            SELECT process, correlation, max(value)::BIGINT AS measured_ns FROM {metrics}
            WHERE name = '{DURATION}' AND value BETWEEN 1 AND {_LONGEST_NS} GROUP BY ALL
        ) USING (process, correlation)
        LEFT JOIN (
            SELECT process, min(end_ns) AS set_up_ns FROM {overheads} WHERE name = 'counters' GROUP BY ALL
        ) USING (process)
        LEFT JOIN (
            SELECT process AS owner, {SHAPE_KEY} AS shape, avg(end_ns - start_ns)::BIGINT AS usual_ns
            FROM {kernels} AS kernels GROUP BY ALL
        ) AS usual ON usual.owner = kernels.process AND shape = {SHAPE_KEY}
        ASOF LEFT JOIN (
            SELECT process AS owner, correlation AS id, end_ns AS earlier_ns FROM {kernels} WHERE end_ns NOT NULL
        ) AS earlier ON earlier.owner = kernels.process AND earlier.id <= kernels.correlation)"""


def with_stand_ins(profile: Profile, condition: str = "true") -> str:
    """Returns SQL for all kernels, with stand-in times for the untimed ones that meet the condition."""
    if not count_untimed(profile, condition):
        return "kernels"
    return f"""(
        FROM kernels WHERE start_ns NOT NULL OR NOT coalesce({condition}, false)
        UNION ALL FROM {stand_ins_sql(profile)} WHERE {condition})"""


def kernels_to_draw(profile: Profile) -> str:
    """Returns SQL for all kernels, for formats in which a replayed kernel needs an end too."""
    return f"""(
        SELECT * REPLACE (if(distorted, coalesce(end_ns, start_ns + 1), end_ns) AS end_ns)
        FROM {with_stand_ins(profile, "distorted")})"""
