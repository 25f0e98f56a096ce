"""Calls that returned an error, whether or not the program looked."""

from dataclasses import dataclass

from gputime.cuda.failures import LaunchShape, explain, is_expected
from gputime.profile.profile import Profile


@dataclass(frozen=True)
class FailedCall:
    name: str
    error: str
    calls: int
    first_ns: int | None
    kernel: str | None
    cause: str | None
    fix: str


def find_failed_calls(profile: Profile) -> list[FailedCall]:
    """Earliest first, since the first error tends to cause the rest."""
    if not profile.has("calls"):
        return []
    rows = profile.rows(
        """
        WITH failures AS (
            SELECT name, error, count(*) AS calls, min(start_ns) AS first_ns,
                   arg_min(process, start_ns) AS process,
                   arg_min(correlation, start_ns) AS correlation
            FROM calls WHERE error IS NOT NULL AND NOT nested GROUP BY ALL
        )
        SELECT failures.name, error, calls, first_ns, launch.name,
               grid_x, grid_y, grid_z, block_x, block_y, block_z, dynamic_shared_bytes
        FROM failures LEFT JOIN failed_launches AS launch USING (process, correlation)
        ORDER BY first_ns
        """
    )
    failures = []
    for name, error, calls, first_ns, kernel, *sizes in rows:
        if not is_expected(name, error):
            cause, fix = explain(error, _shape(sizes))
            failures.append(FailedCall(name, error, calls, first_ns, kernel, cause, fix))
    return failures


def _shape(sizes: list[int | None]) -> LaunchShape | None:
    known = [size for size in sizes if size is not None]
    if len(known) < len(sizes):
        return None
    grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes = known
    return LaunchShape((grid_x, grid_y, grid_z), (block_x, block_y, block_z), shared_bytes)
