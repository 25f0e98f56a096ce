"""Reads large results as batches of NumPy columns, and finds the rows of a batch that are alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gputime.profile.columns import Numbers, Texts
from gputime.profile.profile import Profile
from gputime.profile.renaming import nonce

ROWS_PER_BATCH = 100_000


@contextmanager
def temporary_table(profile: Profile, sql: str) -> Iterator[str]:
    """Stores a query's result, and gives the table's name. DuckDB spills it to disk if it must."""
    name = f"result_{nonce()}"
    profile.rows(f"CREATE TEMP TABLE {name} AS {sql}")
    yield name
    # Not after an error: a generator may then be closed later than the database.
    profile.rows(f"DROP TABLE {name}")


def batch_queries(profile: Profile, table: str) -> Iterator[str]:
    """Yields queries that together read a temporary table once, in order."""
    (count,) = profile.row(f"SELECT count(*) FROM {table}")
    for first in range(0, count, ROWS_PER_BATCH):
        yield f"FROM {table} WHERE rowid >= {first} AND rowid < {first + ROWS_PER_BATCH}"


def batches(profile: Profile, sql: str) -> Iterator[dict[str, Numbers]]:
    """Yields a query's result in order. A column that holds NULLs is a masked array."""
    with temporary_table(profile, sql) as table:
        yield from map(profile.arrays, batch_queries(profile, table))


def as_texts(column: Numbers) -> Texts:
    """Converts an array of strings. Only the first row of each run of equal strings is looked up."""
    is_null = np.ma.getmaskarray(column)
    if is_null.all():
        return Texts(np.zeros(len(column), np.int64), [None])
    strings = np.where(is_null, np.array(None), np.ma.getdata(column))
    begins_run = np.ones(len(strings), bool)
    begins_run[1:] = strings[1:] != strings[:-1]
    runs = Texts.of(strings[begins_run].tolist())
    return Texts(runs.codes[np.cumsum(begins_run) - 1], runs.values)


class RowGroups(NamedTuple):
    """Groups of equal rows, numbered in the order in which they first appear."""

    first_rows: Numbers  # for each group
    numbers: Numbers  # for each row

    @property
    def is_first(self) -> Numbers:
        """For each row, whether it is the first of its group."""
        return np.asarray(self.first_rows[self.numbers] == np.arange(len(self.numbers)))


def group_rows(*columns: Numbers) -> RowGroups:
    """Groups the rows that are equal in all of these integer columns, which must not be empty."""
    count = len(columns[0])
    keys, key_count = np.zeros(count, np.int64), 1
    for column in columns:
        values = column.astype(np.int64)
        low, high = int(values.min()), int(values.max())
        if high - low >= count:
            values, low, high = np.unique(values, return_inverse=True)[1], 0, count - 1
        keys, key_count = keys * (high - low + 1) + (values - low), key_count * (high - low + 1)
        if key_count > count:  # renumbering keeps the keys small enough to index an array
            keys, key_count = np.unique(keys, return_inverse=True)[1], count
    first_row_of_key = np.full(key_count, count)
    np.minimum.at(first_row_of_key, keys, np.arange(count))
    first_rows = np.sort(first_row_of_key[first_row_of_key < count])
    number_of_key = np.zeros(key_count, np.int64)
    number_of_key[keys[first_rows]] = np.arange(len(first_rows))
    return RowGroups(first_rows, number_of_key[keys])


def repeat_rows(counts: Numbers) -> tuple[Numbers, Numbers]:
    """Repeats each row's index `counts[row]` times, and numbers the repetitions.

    For the counts [2, 0, 3] it returns [0, 0, 2, 2, 2] and [0, 1, 0, 1, 2].
    """
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
