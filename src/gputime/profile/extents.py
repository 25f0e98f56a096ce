"""The times and correlation ids that each file covers, from Parquet's own statistics."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputime.profile.columns import LARGEST
from gputime.profile.database import parquet_metadata, path_text
from gputime.profile.profile import Profile


@dataclass(frozen=True)
class Extent:
    """Bounds on a file's rows. The defaults rule nothing out."""

    first_start_ns: int = -LARGEST
    last_start_ns: int = LARGEST
    last_end_ns: int = LARGEST  # LARGEST if a row has a start and no end
    has_untimed: bool = True  # whether a row has no start
    lowest_correlation: int = -LARGEST
    highest_correlation: int = LARGEST


def read_extents(profile: Profile, paths: Sequence[Path]) -> dict[Path, Extent]:
    """Returns the extent of each file, in one query."""
    rows = profile.file_rows(
        f"""
        SELECT file_name, path_in_schema, min(low), max(high), sum(stats_null_count) FROM (
            SELECT *, try_cast(stats_min_value AS BIGINT) AS low, try_cast(stats_max_value AS BIGINT) AS high
            FROM {parquet_metadata(paths)} WHERE path_in_schema IN ('start_ns', 'end_ns', 'correlation'))
        GROUP BY ALL
        HAVING bool_and(coalesce(low <= high, stats_null_count = num_values, false))
           AND count(stats_null_count) = count(*)
        """
    )
    columns: defaultdict[Path, dict[str, tuple[int, int, int]]] = defaultdict(dict)
    for file, column, low, high, nulls in rows:
        # A column with no value has empty bounds.
        columns[Path(file)][column] = (
            (LARGEST, -LARGEST, nulls) if low is None else (low, high, nulls)
        )
    return {path: _extent(columns[Path(path_text(path))]) for path in paths}


def _extent(columns: dict[str, tuple[int, int, int]]) -> Extent:
    if not {"start_ns", "end_ns"} <= columns.keys():
        return Extent()
    first_start, last_start, without_start = columns["start_ns"]
    _, last_end, without_end = columns["end_ns"]
    lowest, highest, _ = columns.get("correlation", (-LARGEST, LARGEST, 0))
    last_end = LARGEST if without_end > without_start else max(last_end, last_start)
    return Extent(first_start, last_start, last_end, without_start > 0, lowest, highest)
