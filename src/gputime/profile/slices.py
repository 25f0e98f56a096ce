"""Cuts a column's range into bounded pieces, so that memory does not grow with a profile."""

from collections.abc import Sequence
from itertools import pairwise

from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile

ROWS_PER_SLICE = 2_000_000
TIME_GRAIN = 22  # 4 ms


def slices(
    profile: Profile, tables: Sequence[str], column: str, grain: int, most_rows: int | None = None
) -> list[tuple[int, int]]:
    """Splits the values of `column` into adjacent half-open spans of about `most_rows` rows each.

    The spans cover every value, and none is narrower than 2 ** grain.
    """
    most_rows = most_rows or ROWS_PER_SLICE
    edges, rows = [-LARGEST], 0
    if sum(map(profile.row_count, tables)) > most_rows:
        values = " UNION ALL ".join(
            f"SELECT {column} >> {grain} AS bucket FROM {table}" for table in tables
        )
        histogram = f"SELECT bucket, count(*) FROM ({values}) WHERE bucket NOT NULL GROUP BY ALL ORDER BY ALL"
        for bucket, count in profile.rows(histogram):
            if rows and rows + count > most_rows:
                edges.append(bucket << grain)
                rows = 0
            rows += count
    return list(pairwise([*edges, LARGEST]))
