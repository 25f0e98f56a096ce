"""Finds when, in another tool's file, the GPU was still running work from before the trace began."""

from gputime.model.intervals import NEVER, Intervals
from gputime.profile.profile import Profile
from gputime.profile.schema import GPU_WORK_TABLES
from gputime.profile.views import view_sql

_HELD_UP_NS = 2_000_000  # an idle GPU starts work within microseconds


def earlier_work(profile: Profile) -> dict[int, Intervals]:
    """Returns, by process, the time before a stream's first work in which the GPU seems idle, though it had that work.

    A trace that sees the program allocate before then began with the program, and has no earlier work.
    """
    if profile.invocations or profile.manifest.is_excerpt or not profile.has("calls"):
        return {}
    calls = f"({view_sql('calls', profile.processes)})"
    rows = profile.rows(
        f"""
        SELECT process, list((received_ns, first_ns)) FROM (
            SELECT process, if(kind = 'copy', calls.start_ns, calls.end_ns) AS received_ns, first_ns FROM (
                SELECT process, min(start_ns) AS first_ns, arg_min(correlation, start_ns) AS correlation
                FROM ({_work_sql(profile)}) WHERE end_ns NOT NULL GROUP BY process, device, stream
            ) JOIN {calls} AS calls USING (process, correlation)
        ) LEFT JOIN (
            SELECT process, min(start_ns) AS set_up_ns FROM {calls} WHERE kind IN ('allocate', 'load') GROUP BY ALL
        ) USING (process)
        WHERE received_ns < least(first_ns - {_HELD_UP_NS}, set_up_ns) GROUP BY process
        """
    )
    return {number: _unseen(profile.of_processes([number]), held_up) for number, held_up in rows}


def _work_sql(profile: Profile) -> str:
    """A selection must not change the answer, so this reads the whole tables."""
    return " UNION ALL ".join(
        f"SELECT process, start_ns, end_ns, device, stream, correlation FROM ({view_sql(table, profile.processes)})"
        for table in GPU_WORK_TABLES.values()
    )


def _unseen(process: Profile, held_up: list[tuple[int, int]]) -> Intervals:
    last_ns = max(first_ns for _, first_ns in held_up)
    rows = process.arrays(
        f"SELECT start_ns, end_ns FROM ({_work_sql(process)}) WHERE start_ns < {last_ns} AND end_ns NOT NULL"
    )
    busy = Intervals.union_of(rows["start_ns"], rows["end_ns"])
    idle = Intervals.of(held_up).without(busy)
    # Work may also wait for that of another stream, but then no long gap comes just before it.
    starts = {first_ns for _, first_ns in held_up}
    gaps = zip(idle.starts.tolist(), idle.ends.tolist(), strict=True)
    ends = [end for start, end in gaps if end in starts and end - start > _HELD_UP_NS]
    first_ns = process.only_process.state.start_ns or 0
    return Intervals.of([(min(first_ns, *ends), max(ends))]).without(busy) if ends else NEVER
