"""Sorting, joining and grouping, for arrays that are too hot a path for SQL."""

from collections.abc import Iterator

import numpy as np

from gputime.profile.columns import Numbers

_DENSE = 4


def is_sorted(values: Numbers) -> bool:
    return bool((values[:-1] <= values[1:]).all())


def rows_with(keys: Numbers, wanted: Numbers) -> Numbers:
    """For each wanted value, a row of `keys` that has it, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    low, high = int(keys.min()), int(keys.max())
    if high - low < _DENSE * len(keys) and max(-low, high) < 2**61:  # as correlation ids mostly are
        table = np.full(high - low + 3, -1)
        table[keys[::-1] - (low - 1)] = np.arange(len(keys) - 1, -1, -1)
        return np.asarray(table[np.clip(wanted, low - 1, high + 1) - (low - 1)])
    order = None if is_sorted(keys) else np.argsort(keys, kind="stable")
    ordered = keys if order is None else keys[order]
    places = np.minimum(np.searchsorted(ordered, wanted), len(keys) - 1)
    return np.where(ordered[places] == wanted, places if order is None else order[places], -1)


def totals_by(keys: Numbers, values: Numbers) -> Iterator[tuple[int, int, int]]:
    """Each distinct key, with the count and the sum of its values."""
    if not len(keys):
        return iter(())
    order = np.argsort(keys)
    keys = keys[order]
    firsts = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
    counts, sums = np.diff(firsts, append=len(keys)), np.add.reduceat(values[order], firsts)
    return zip(keys[firsts].tolist(), counts.tolist(), sums.tolist(), strict=True)


def sum_by(keys: Numbers, values: Numbers) -> dict[int, int]:
    return {key: total for key, _, total in totals_by(keys, values)}


def sums_between(times: Numbers, values: Numbers, starts: Numbers, ends: Numbers) -> Numbers:
    """For each start and end, the sum of the values whose times lie there. `times` is sorted."""
    before = np.concatenate(([0], np.cumsum(values)))
    return np.asarray(before[np.searchsorted(times, ends)] - before[np.searchsorted(times, starts)])
