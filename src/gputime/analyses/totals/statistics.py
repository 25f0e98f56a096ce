"""Exact statistics from the counts of each distinct duration."""

from collections.abc import Hashable, Mapping
from math import sqrt
from typing import NamedTuple, TypeVar

import numpy as np

from gputime.analyses.totals.reducers import UNTIMED
from gputime.model.arrays import NO_ROW, rows_with, sums_in_groups
from gputime.model.groups import Groups

_Key = TypeVar("_Key", bound=Hashable)


class Statistics(NamedTuple):
    """`calls` counts every event. The times are over those that have a start and an end."""

    calls: int
    total_ns: int | None = None
    mean_ns: int | None = None
    median_ns: int | None = None
    min_ns: int | None = None
    max_ns: int | None = None
    stddev_ns: int | None = None


def statistics(durations: Groups, key_of_label: Mapping[int, _Key]) -> dict[_Key, Statistics]:
    """Returns the statistics of the durations for each key in `key_of_label`.

    Labels that share a key are counted together. Labels that have no key are left out.
    """
    numbers: dict[_Key, int] = {}
    ids = sorted(key_of_label)
    of_label = np.array(
        [numbers.setdefault(key_of_label[id], len(numbers)) for id in ids], np.int64
    )
    rows = rows_with(np.array(ids, np.int64), durations["label"])
    kept = rows != NO_ROW
    groups = Groups.of(
        {"key": of_label[rows[kept]], "ns": durations["ns"][kept]},
        {"count": durations["count"][kept]},
    )
    calls = sums_in_groups(groups["key"], len(numbers), groups["count"]).tolist()

    groups = groups.where(groups["ns"] != UNTIMED)
    keys, ns, counts = groups["key"], groups["ns"], groups["count"]
    timed, totals, squares = (
        sums_in_groups(keys, len(numbers), each)
        for each in (counts, ns * counts, ns.astype(float) ** 2 * counts)
    )
    # With all the durations sorted by key and then by length, these are the ones at given positions.
    so_far, firsts, padded = np.cumsum(counts), np.cumsum(timed) - timed, np.append(ns, 0)
    positions = (firsts, firsts + (timed - 1) // 2, firsts + timed // 2, firsts + timed - 1)
    picked = (padded[np.searchsorted(so_far, each, "right")] for each in positions)

    found = {}
    columns = (each.tolist() for each in (timed, totals, squares, *picked))
    for key, every, count, total, square, least, lower, upper, most in zip(
        numbers, calls, *columns, strict=True
    ):
        if count:
            stddev = (
                round(sqrt(max(0, square - total * total / count) / (count - 1)))
                if count > 1
                else None
            )
            found[key] = Statistics(
                every, total, total // count, (lower + upper) // 2, least, most, stddev
            )
        elif every:
            found[key] = Statistics(every)
    return found
