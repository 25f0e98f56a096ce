"""Finds what is odd about another tool's file, and would make a report on it misleading."""

from collections.abc import Iterator

from gputime.analyses.capture.observation import Observation
from gputime.analyses.sweep.summary import ProcessSummary, Summary

_FEWEST_SPANNED = 3


class EarlierWork(Observation, frozen=True):
    ns: int


class OverlongRecord(Observation, frozen=True):
    name: str
    ns: int
    spanned: int  # later records on its stream, which cannot have run before it ended


class WorkWithoutId(Observation, frozen=True):
    pieces: int


def oddities(summary: Summary) -> Iterator[Observation]:
    profile, processes = summary.model.profile, summary.processes.values()
    if profile.invocations or profile.manifest.is_excerpt:
        return
    if ns := max((each.model.earlier_work.total for each in processes), default=0):
        yield EarlierWork(ns)
    if overlong := next(filter(None, map(_overlong_record, processes)), None):
        yield overlong
    if pieces := sum(each.launches.untied for each in processes):
        yield WorkWithoutId(pieces)


def _overlong_record(process: ProcessSummary) -> OverlongRecord | None:
    work = process.work.where(lambda label: label.kind == "kernel").groups
    longest = work.longest_span()
    if not longest or (longest.end_ns - longest.start_ns) * work.total(
        "count"
    ) < _FEWEST_SPANNED * work.total("ns"):
        return None
    rows = process.model.profile.rows(
        f"""
        WITH longest AS (FROM kernels WHERE end_ns NOT NULL ORDER BY end_ns - start_ns DESC, start_ns LIMIT 10)
        SELECT longest.name, longest.end_ns - longest.start_ns AS ns, count(*) AS spanned
        FROM longest JOIN kernels USING (device, stream)
        WHERE kernels.start_ns > longest.start_ns AND kernels.end_ns < longest.end_ns AND longest.graph IS NULL
        GROUP BY longest.name, longest.start_ns, longest.end_ns HAVING spanned >= {_FEWEST_SPANNED}
        ORDER BY ns DESC LIMIT 1
        """
    )
    return OverlongRecord(*rows[0]) if rows else None
