"""Cuts a column's range into bounded pieces, so that memory does not grow with a profile."""

from itertools import pairwise

from gputime.profile.profile import Profile

ROWS_PER_SLICE = 1_000_000


def slices(profile: Profile, values: str, grain: int) -> list[tuple[int, int]]:
    """Touching half-open spans that cover the one column of the query `values`."""
    histogram = profile.rows(
        f"""
        SELECT value >> {grain}, count(*) FROM ({values}) AS counted(value)
        WHERE value IS NOT NULL GROUP BY ALL ORDER BY ALL
        """
    )
    if not histogram:
        return []
    edges, rows = [histogram[0][0] << grain], 0
    for bucket, count in histogram:
        if rows and rows + count > ROWS_PER_SLICE:
            edges.append(bucket << grain)
            rows = 0
        rows += count
    edges.append(min((histogram[-1][0] + 1) << grain, 2**63 - 1))
    return list(pairwise(edges))
