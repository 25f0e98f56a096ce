"""Finds when, in another tool's file, the GPU was still running work from before the trace began."""

from gputime.model.intervals import NEVER, Intervals
from gputime.profile.profile import Profile
from gputime.profile.schema import GPU_WORK_TABLES
from gputime.profile.views import view_sql

_HELD_UP_NS = 2_000_000  # an idle GPU starts work within microseconds


def earlier_work(process: Profile) -> Intervals:
    """Returns the time before a stream's first work in which the GPU seems idle, though it had been given that work.

    A trace that sees the program allocate before then began with the program, and has no earlier work.
    """
    if (
        process.invocations
        or process.manifest.is_excerpt
        or process.has("windows")
        or not process.has("calls")
    ):
        return NEVER
    # A selection must not change the answer, so all this comes from the whole tables.
    calls = f"({view_sql('calls', process.processes)})"
    work = " UNION ALL ".join(
        f"SELECT start_ns, end_ns, device, stream, correlation FROM ({view_sql(table, process.processes)})"
        for table in GPU_WORK_TABLES.values()
    )
    held_up = process.rows(
        f"""
        SELECT if(kind = 'copy', calls.start_ns, calls.end_ns) AS received_ns, first_ns FROM (
            SELECT min(start_ns) AS first_ns, arg_min(correlation, start_ns) AS correlation
            FROM ({work}) WHERE end_ns NOT NULL GROUP BY device, stream
        ) JOIN {calls} AS calls USING (correlation)
        WHERE received_ns < first_ns - {_HELD_UP_NS}
          AND received_ns < (SELECT coalesce(min(start_ns), 9e18) FROM {calls} WHERE kind IN ('allocate', 'load'))
        """
    )
    if not held_up:
        return NEVER
    last_ns = max(first_ns for _, first_ns in held_up)
    rows = process.arrays(
        f"SELECT start_ns, end_ns FROM ({work}) WHERE start_ns < {last_ns} AND end_ns NOT NULL"
    )
    busy = Intervals.union_of(rows["start_ns"], rows["end_ns"])
    idle = Intervals.of(held_up).without(busy)
    # Work may also wait for that of another stream, but then no long gap comes just before it.
    starts = {first_ns for _, first_ns in held_up}
    gaps = zip(idle.starts.tolist(), idle.ends.tolist(), strict=True)
    ends = [end for start, end in gaps if end in starts and end - start > _HELD_UP_NS]
    first_ns = process.only_process.state.start_ns or 0
    return Intervals.of([(min(first_ns, *ends), max(ends))]).without(busy) if ends else NEVER
