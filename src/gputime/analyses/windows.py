"""What recording windows cover. The GPU lags behind the host, so that is not just their own time."""

from typing import NamedTuple

from gputime.analyses.intervals import Intervals
from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile

_HELD_UP_NS = 1_000_000  # an idle GPU starts work, or ends a wait, within microseconds

WINDOW_SPANS_SQL = f"""(
    SELECT process, coalesce(start_ns, {-LARGEST}) AS opened, coalesce(end_ns, {LARGEST}) AS closed FROM windows)"""
# With the work that each launched. `reach` is when that, and all earlier windows, have ended.
WINDOWS_SQL = f"""(
    WITH spans AS {WINDOW_SPANS_SQL}, work AS (
        SELECT process, gpu_work.start_ns, gpu_work.end_ns, coalesce(calls.start_ns, gpu_work.start_ns) AS launched_ns,
               if(calls.kind = 'copy', calls.start_ns, calls.end_ns) AS queued_ns
        FROM gpu_work LEFT JOIN (FROM calls WHERE NOT nested) AS calls USING (process, correlation)
        WHERE gpu_work.end_ns NOT NULL
    ), launched AS (
        SELECT spans.process, opened, min(start_ns) AS first_ns, max(end_ns) AS last_ns,
               arg_min(start_ns - coalesce(queued_ns, closed)::HUGEINT, start_ns) AS first_waited_ns
        FROM work ASOF JOIN spans ON work.process = spans.process AND launched_ns >= opened GROUP BY ALL
    )
    SELECT *, max(greatest(closed, last_ns)) OVER (PARTITION BY process ORDER BY opened) AS reach
    FROM spans LEFT JOIN launched USING (process, opened))"""


class Covered(NamedTuple):
    stretches: Intervals  # the windows, each until its work has ended
    unseen: Intervals  # of those: while the GPU ran what was launched before a window


def covered_by_windows(process: Profile) -> Covered:
    """Unrecorded work shows in that a window's first work, or a wait before that, was held up."""
    rows = process.rows(
        f"""
        WITH covered AS {WINDOWS_SQL}, waits AS (
            SELECT opened, max(end_ns) AS waited_until
            FROM (FROM calls WHERE kind = 'wait' AND end_ns - start_ns > {_HELD_UP_NS})
            ASOF JOIN covered ON start_ns >= opened
            WHERE end_ns <= coalesce(first_ns, {LARGEST}) GROUP BY opened
        )
        SELECT opened, reach, greatest(opened, lag(reach) OVER (ORDER BY opened)),
               CASE WHEN opened = {-LARGEST} THEN opened WHEN first_waited_ns > {_HELD_UP_NS} THEN first_ns
                    ELSE coalesce(waited_until, opened) END
        FROM covered LEFT JOIN waits USING (opened)
        """
    )
    return Covered(Intervals.of(row[:2] for row in rows), Intervals.of(row[2:] for row in rows))
