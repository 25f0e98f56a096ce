"""Reads a process's calls one by one, each with the GPU work that it launched."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gputime.model.events import CALL_KIND_SQL, CallKind
from gputime.profile.profile import Profile

_QUEUES_CALLBACK_SQL = "regexp_matches(name, 'LaunchHostFunc|StreamAddCallback')"


class Call(NamedTuple):
    start: int
    end: int
    kind: int
    name: str
    correlation: int | None = None
    stream: int | None = None
    event: int | None = None
    thread: int | None = None


class Work(NamedTuple):
    start: int
    end: int
    device: int | None
    stream: int | None
    correlation: int | None
    tag: float  # whatever the reader wants to know about it


# The time, the call, and its work by start. Work whose call is not known comes alone, at its start.
Launch = tuple[int, Call | None, list[Work]]


def calls_sql(condition: str = "true", waits_for_callbacks: bool = False) -> str:
    """Returns SQL for the Calls that can matter to the GPU's work.

    With `waits_for_callbacks`, the pause after each queued callback becomes a wait for an unknown stream.
    """
    calls = f"""
        SELECT start_ns, end_ns, {CALL_KIND_SQL} AS kind, name, correlation, stream, event, thread FROM calls
        WHERE NOT nested AND start_ns NOT NULL AND end_ns NOT NULL AND {condition}
          AND (calls.kind <> 'other' OR {_QUEUES_CALLBACK_SQL})"""
    if not waits_for_callbacks:
        return calls
    return f"""
        SELECT * EXCLUDE (waits) REPLACE (
            if(waits, greatest(end_ns, lead(start_ns) OVER (ORDER BY start_ns)), end_ns) AS end_ns,
            if(waits, {CallKind.WAIT}, kind) AS kind, if(waits, 'Stream', name) AS name,
            if(waits, NULL, stream) AS stream)
        FROM (SELECT *, {_QUEUES_CALLBACK_SQL} AS waits FROM ({calls}))"""


def read_launches(process: Profile, calls: str, work: str) -> Iterator[Launch]:
    """`work` is SQL for the columns of Work, which are named as in the tables."""
    rows = process.stream(
        f"""
        WITH first_calls AS (
            SELECT correlation, min(start_ns) AS time, arg_min(end_ns, start_ns) AS returned FROM ({calls}) GROUP BY ALL
        )
        SELECT * EXCLUDE (returned) FROM (
            SELECT start_ns AS time, end_ns AS returned, correlation AS launch, false AS is_work, start_ns, end_ns,
                   kind, name, correlation, stream, event, thread, NULL::DOUBLE AS tag FROM ({calls})
            UNION ALL
            SELECT coalesce(time, start_ns), returned, if(time NOT NULL, correlation, NULL), true, start_ns, end_ns,
                   NULL, NULL, correlation, stream, device, NULL, tag
            FROM ({work}) LEFT JOIN first_calls USING (correlation))
        ORDER BY time, returned NULLS FIRST, launch NULLS FIRST, is_work, start_ns, end_ns"""
    ).rows
    launch: Launch | None = None
    for row in rows:
        if not row[2]:
            following: Launch = row[0], Call._make(row[3:11]), []
        else:
            own = Work(row[3], row[4], row[9], row[8], row[7], row[11])
            if launch and row[1] is not None:
                launch[2].append(own)
                continue
            following = row[0], None, [own]
        if launch:
            yield launch
        launch = following
    if launch:
        yield launch


def launches_of(calls: list[Call], work: list[Work]) -> list[Launch]:
    """Like `read_launches`, for events that are in memory, both sorted by start."""
    known, launched = {call.correlation for call in calls} - {None}, defaultdict(list)
    launches: list[Launch] = []
    for each in work:
        if each.correlation in known:
            launched[each.correlation].append(each)
        else:
            launches.append((each.start, None, [each]))
    launches += [(call.start, call, launched.pop(call.correlation, [])) for call in calls]
    return sorted(launches, key=lambda each: each[0])


def has_unnamed_events(process: Profile) -> bool:
    """Returns whether streams wait for events, and the source does not say for which."""
    return bool(
        process.rows(
            "FROM calls WHERE kind = 'order' AND name LIKE '%Wait%' AND event IS NULL AND NOT nested LIMIT 1"
        )
    )


def has_callbacks(process: Profile) -> bool:
    """Returns whether the CPU may wait for the GPU outside CUDA, until a stream calls it back, as JAX does."""
    return bool(process.rows(f"FROM calls WHERE {_QUEUES_CALLBACK_SQL} LIMIT 1"))
