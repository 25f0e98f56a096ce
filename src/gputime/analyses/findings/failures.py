"""Calls that returned an error, whether or not the program looked."""

from collections.abc import Iterator
from typing import NamedTuple

from gputime.analyses.findings.finding import Finding, at
from gputime.analyses.source_lines import SourceMap
from gputime.cuda.failures import LaunchShape, explain, is_expected
from gputime.profile.profile import Profile
from gputime.symbols.spelling import without_signature


class _Failure(NamedTuple):
    call: str
    error: str
    calls: int
    first_ns: int
    first: tuple[int, int | None, int | None]  # its process, correlation and stack


def failed_calls(profile: Profile, sources: SourceMap) -> Iterator[Finding]:
    """One for each error, earliest first, since the first tends to cause the rest."""
    if not profile.has("calls"):
        return
    rows = profile.rows(
        """
        SELECT name, error, count(*), min(start_ns), arg_min((process, correlation, stack), start_ns)
        FROM calls WHERE error IS NOT NULL AND NOT nested GROUP BY ALL ORDER BY 4
        """
    )
    by_error: dict[str, list[_Failure]] = {}
    for failure in map(_Failure._make, rows):
        if failure.first and not is_expected(failure.call, failure.error):
            by_error.setdefault(failure.error, []).append(failure)
    for error, failures in by_error.items():
        name, _, _, first_ns, (process, correlation, stack) = failures[0]
        count = sum(each.calls for each in failures)
        kernel, shape = _failed_launch(profile, process, correlation)
        cause, fix = explain(error, shape)
        place = str(sources.place(process, stack) or "") or None
        subject = name + (f" of {without_signature(kernel)[:50]}" if kernel else "") + at(place)
        repeats = f" ({count:,} calls in all)" if count > 1 else ""
        yield Finding(
            "failed_call",
            f"{subject} failed with {error}{repeats}{f': {cause}' if cause else ''}.",
            fix,
            None,
            place,
            {"call": name, "error": error, "calls": count, "first_ns": first_ns, "kernel": kernel},
            process,
        )


def _failed_launch(
    profile: Profile, process: int, correlation: int | None
) -> tuple[str | None, LaunchShape | None]:
    if correlation is None or not profile.has("failed_launches"):
        return None, None
    rows = profile.rows(
        f"""
        SELECT name, (grid_x, grid_y, grid_z), (block_x, block_y, block_z), dynamic_shared_bytes
        FROM failed_launches WHERE process = {process} AND correlation = {correlation}
        """
    )
    for name, grid, block, shared_bytes in rows:
        return name, None if None in (*grid, *block, shared_bytes) else LaunchShape(
            grid, block, shared_bytes
        )
    return None, None
