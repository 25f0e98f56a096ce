"""Sorting, joining and numbering, for arrays that are too hot a path for SQL."""

from collections.abc import Sequence

import numpy as np

from gputime.profile.columns import LARGEST, Numbers

NO_ROW = -1

_DENSE = 4  # a table this many times as long as the data still beats sorting
_SPARSE = 64  # and so does this long a one, if only the used entries are written
_WIDEST = 2**31
_LOW_BITS = 2**16 - 1


def no_numbers() -> Numbers:
    return np.empty(0, np.int64)


def is_sorted(values: Numbers) -> bool:
    return bool((values[:-1] <= values[1:]).all())


def lengths_of(starts: Numbers, ends: Numbers, unknown: int) -> Numbers:
    """Returns the length of each span, or `unknown` where it has no end."""
    lengths = np.asarray(ends - starts)
    lengths[ends >= LARGEST] = unknown
    return lengths


def rows_with(keys: Numbers, wanted: Numbers) -> Numbers:
    """Returns, for each wanted value, the first row of `keys` that has it, or NO_ROW."""
    if not len(keys):
        return np.full(len(wanted), NO_ROW)
    low, high = int(keys.min()), int(keys.max())
    if high - low < _DENSE * len(keys) and max(-low, high) < 2**61:  # as correlation ids mostly are
        table = np.full(high - low + 3, NO_ROW)
        table[keys[::-1] - (low - 1)] = np.arange(len(keys) - 1, -1, -1)
        return np.asarray(table[np.clip(wanted, low - 1, high + 1) - (low - 1)])
    order = None if is_sorted(keys) else np.argsort(keys, kind="stable")
    ordered = keys if order is None else keys[order]
    places = np.minimum(np.searchsorted(ordered, wanted), len(keys) - 1)
    return np.where(ordered[places] == wanted, places if order is None else order[places], NO_ROW)


def number_groups(columns: Sequence[Numbers]) -> tuple[Numbers, int]:
    """Returns each row's group number, and the number of groups.

    Rows that agree in every column form a group. The numbers count from 0, in the sorted order of
    the columns' values.
    """
    rows = len(columns[0])
    packed, size = np.zeros(rows, np.int64), min(rows, 1)
    for column in columns if rows else ():
        low = int(column.min())
        if (width := int(column.max()) - low + 1) == 1:
            continue
        if width > _WIDEST:
            column, width = _ranks(column)
            low = 0
        if size > _WIDEST:
            packed, size = _ranks(packed)
        if size > 1:
            packed *= width
        packed += column
        if low:
            packed -= low
        size *= width
    if size > _SPARSE * rows + 1024:
        used, numbers = np.unique(packed, return_inverse=True)
        return numbers, len(used)
    is_used, table = np.zeros(size, bool), np.empty(size, np.int32)
    is_used[packed] = True
    used = np.flatnonzero(is_used)
    table[used] = np.arange(len(used))
    return table[packed].astype(np.int64), len(used)


def first_rows(groups: Numbers, count: int) -> Numbers:
    firsts = np.empty(count, np.int64)
    firsts[groups[::-1]] = np.arange(len(groups) - 1, -1, -1)
    return firsts


def _ranks(values: Numbers) -> tuple[Numbers, int]:
    """Wide values are mostly hashes, so a table of their low bits spares nearly all the searches."""
    ordered = distinct(values)
    if len(values) < _LOW_BITS:
        return np.searchsorted(ordered, values), len(ordered)
    table = np.zeros(_LOW_BITS + 1, np.int64)
    table[ordered & _LOW_BITS] = np.arange(len(ordered))
    ranks = table[values & _LOW_BITS]
    wrong = np.flatnonzero(ordered[ranks] != values)
    ranks[wrong] = np.searchsorted(ordered, values[wrong])
    return ranks, len(ordered)


def distinct(values: Numbers) -> Numbers:
    """Returns what np.unique does, and is much quicker for long columns that seldom change."""
    ordered = np.sort(_without_repeats(values))
    return _without_repeats(ordered)


def _without_repeats(values: Numbers) -> Numbers:
    return np.asarray(np.concatenate((values[:1], values[1:][values[1:] != values[:-1]])))


def sums_in_groups(groups: Numbers, count: int, values: Numbers) -> Numbers:
    """Returns the sum of each group's values. Unlike np.bincount, it is exact for integers."""
    sums = np.zeros(count, np.result_type(values.dtype, np.int64))
    np.add.at(sums, groups, values.astype(sums.dtype, copy=False))
    return sums


def one_of_each(columns: list[Numbers]) -> tuple[Numbers, Numbers]:
    """Returns a row for each distinct combination of values, and for every row which of those it is like."""
    groups, count = number_groups(columns)
    rows = np.empty(count, np.int64)
    rows[groups] = np.arange(len(groups))
    return rows, groups
