"""Finds the longest event of each row of the tables, so that a click on the row can go there."""

from collections.abc import Iterable, Mapping

from gputime.analyses.sweep.summary import Summary
from gputime.model.event_tables import RANGE_NAME_SQL
from gputime.model.groups import Groups
from gputime.model.labels import CallLabel, WorkLabel
from gputime.profile.columns import LARGEST

Place = tuple[int, int, int]  # a process, a start and an end


def longest_of_each(summary: Summary) -> dict[str, dict[str, Place]]:
    processes = summary.processes.items()
    ranges = summary.model.profile.rows(
        f"""SELECT {RANGE_NAME_SQL}, arg_max((process, start_ns, end_ns), end_ns - start_ns) FROM ranges
            WHERE kind <> 'python' AND start_ns NOT NULL AND end_ns NOT NULL GROUP BY 1"""
    )
    return {
        "gpu": _longest((number, each.work.groups, each.work.labels) for number, each in processes),
        "calls": _longest(
            (number, each.calls.groups, each.calls.labels) for number, each in processes
        ),
        "ranges": dict(ranges),
    }


def _longest(
    totals: Iterable[tuple[int, Groups, Mapping[int, WorkLabel] | Mapping[int, CallLabel]]],
) -> dict[str, Place]:
    found: list[tuple[int, str, Place]] = []
    for process, groups, labels in totals:
        if (by_label := groups.by("label")).longest:
            rows = zip(
                *(each.tolist() for each in (by_label["label"], *by_label.longest)), strict=True
            )
            found += [
                (end - start, labels[id].name, (process, start, end))
                for id, start, end in rows
                if end < LARGEST
            ]
    return {name: place for _, name, place in sorted(found)}
