"""The rows that nvprof shows. It takes work that lasted no time for a broken record."""

from collections.abc import Iterator
from typing import NamedTuple

from gputime.analyses.totals.openacc import event_place
from gputime.model.source_lines import SourceMap
from gputime.nvprof.names import openacc_name
from gputime.profile.profile import Profile

_IS_VALID = "end_ns > start_ns"
_WORK = "name, start_ns, end_ns, coalesce(device, 0) AS device, correlation"
ALL_WORK = f"""(
    SELECT 'kernel' AS kind, symbol, {_WORK} FROM kernels WHERE NOT coalesce(distorted, false)
    UNION ALL SELECT 'copy', NULL, {_WORK} FROM copies WHERE cause IS NULL
    UNION ALL SELECT 'memset', NULL, {_WORK} FROM memsets)"""
WORK = f"(FROM {ALL_WORK} WHERE {_IS_VALID})"
CALLS = "(FROM calls WHERE NOT nested AND end_ns NOT NULL)"
RANGES = "(FROM ranges WHERE kind <> 'python' AND start_ns NOT NULL)"


class OpenAccEvent(NamedTuple):
    name: str
    start_ns: int
    end_ns: int
    thread: int | None
    bytes: int | None
    device: int
    context: int
    stream: int


def openacc_events(process: Profile, with_constructs: bool) -> Iterator[OpenAccEvent]:
    """By start, the outer before the inner."""
    if not process.has("openacc"):
        return
    sources, (number,) = SourceMap(process), process.processes
    rows = process.stream(
        """
        SELECT name, construct, subject, file, line, function, stack, start_ns, end_ns, thread, bytes,
               coalesce(device, 0), coalesce(context, 0), coalesce(stream, 0)
        FROM openacc WHERE end_ns NOT NULL AND name NOT NULL ORDER BY start_ns, end_ns DESC
        """
    ).rows
    for event, construct, subject, file, line, function, stack, *rest in rows:
        place = event_place(sources, number, file, line, function, stack)
        file, line = (place.file, place.line) if place else (None, None)
        yield OpenAccEvent(
            openacc_name(event, construct if with_constructs else None, file, line, subject), *rest
        )


def record_warnings(process: Profile, prefix: str) -> Iterator[str]:
    invalid, instant = process.row(
        f"""SELECT (SELECT count(*) FROM {ALL_WORK} WHERE NOT coalesce({_IS_VALID}, false)),
                   (SELECT count(*) FROM {CALLS} WHERE start_ns = end_ns)"""
    )
    if invalid:
        yield f"{prefix}Warning: Found {invalid} invalid records in the result."
        yield (
            f"{prefix}Warning: This can happen if device ran out of memory or if a device kernel was "
            "stopped due to an assertion."
        )
    if instant:
        yield f"{prefix}Warning: {instant} API trace records have same start and end timestamps."
        yield (
            "This can happen because of short execution duration of CUDA APIs and low timer resolution "
            "on the underlying operating system."
        )
