"""Calls that returned an error, whether or not the program checked for it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gputime.analyses.findings.flaw import Flaw, Whereabouts
from gputime.analyses.sweep.summary import Summary
from gputime.analyses.totals.reducers import Failure
from gputime.cuda.failures import RequestedLaunch, is_expected
from gputime.model.events import NO_CORRELATION
from gputime.model.groups import Span
from gputime.profile.columns import LARGEST
from gputime.profile.profile import Profile


@dataclass(frozen=True, kw_only=True)
class FailedCall(Flaw):
    """Describes the first call that failed with this error."""

    call: str
    error: str
    calls: int  # all that failed with it
    first_ns: int
    kernel: str | None
    shape: RequestedLaunch | None


def failed_calls(summary: Summary) -> Iterator[FailedCall]:
    """Yields one flaw for each unexpected CUDA error, at the first call that returned it.

    The earliest error comes first, since it tends to cause the rest.
    """
    counts: Counter[str] = Counter()
    failures: list[tuple[Failure, int, str, str]] = []
    for number, own in summary.processes.items():
        calls = own.calls
        for id, failure in calls.first_failures.items():
            name, error = calls.labels[id].name, calls.labels[id].error or ""
            if not is_expected(name, error):
                counts[error] += calls.groups.among("label", [id]).total("count")
                failures.append((failure, number, name, error))
    for first, process, name, error in sorted(failures):
        if not (count := counts.pop(error, 0)):
            continue
        kernel, shape = _failed_launch(summary.model.profile, process, first.correlation)
        place = summary.model.sources.place(process, first.stack)
        yield FailedCall(
            process=process,
            device=None,
            at_stake_ns=None,
            example=Span(
                first.start_ns, first.end_ns if first.end_ns < LARGEST else first.start_ns
            ),
            where=Whereabouts((place,), is_most=True, is_all=True) if place else Whereabouts(),
            call=name,
            error=error,
            calls=count,
            first_ns=first.start_ns,
            kernel=kernel,
            shape=shape,
        )


def _failed_launch(
    profile: Profile, process: int, correlation: int
) -> tuple[str | None, RequestedLaunch | None]:
    if correlation == NO_CORRELATION or not profile.has("failed_launches"):
        return None, None
    rows = profile.rows(
        f"""
        SELECT name, (grid_x, grid_y, grid_z), (block_x, block_y, block_z), dynamic_shared_bytes
        FROM failed_launches WHERE process = {process} AND correlation = {correlation}
        """
    )
    for name, grid, block, shared_bytes in rows:
        is_known = None not in (*grid, *block, shared_bytes)
        return name, RequestedLaunch(grid, block, shared_bytes) if is_known else None
    return None, None
