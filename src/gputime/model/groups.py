"""Sums by key, held as arrays. Most reducers are made of these, because they merge exactly."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from gputime.model.arrays import NO_ROW, lengths_of, number_groups, rows_with, sums_in_groups
from gputime.profile.columns import LARGEST, Numbers


class Span(NamedTuple):
    start_ns: int
    end_ns: int


class Groups(Struct, frozen=True):
    """A row for each distinct combination of the keys. `of` and `by` sort the rows by their keys."""

    keys: dict[str, Numbers]
    sums: dict[str, Numbers]
    # The start and the end of each group's longest member. Of equally long ones it is the latest.
    longest: tuple[Numbers, Numbers] | None = None

    @classmethod
    def of(
        cls,
        keys: Mapping[str, Numbers],
        sums: Mapping[str, Numbers | None],
        spans: tuple[Numbers, Numbers] | None = None,
    ) -> Self:
        """Groups rows by their keys. A sum whose values are None counts the rows."""
        groups, count = number_groups(list(keys.values()))
        members = np.empty(count, np.int64)
        members[groups] = np.arange(len(groups))
        return cls(
            {name: column[members].astype(np.int64, copy=False) for name, column in keys.items()},
            {
                name: np.bincount(groups, minlength=count)
                if values is None
                else sums_in_groups(groups, count, values)
                for name, values in sums.items()
            },
            spans and _longest(groups, count, *spans),
        )

    @classmethod
    def counted(cls, **keys: Numbers) -> Self:
        """Returns the `count` of each combination. Where most rows differ, this is quicker than `of`."""
        columns = list(keys.values())
        lows = [int(each.min(initial=0)) for each in columns]
        widths = [
            int(each.max(initial=0)) - low + 1 for each, low in zip(columns, lows, strict=True)
        ]
        if prod(widths) >= LARGEST:
            return cls.of(keys, {"count": None})
        packed: Numbers = np.zeros(len(columns[0]), np.int32 if prod(widths) < 2**31 else np.int64)
        for each, low, width in zip(columns, lows, widths, strict=True):
            packed *= width
            packed += each - low
        used, counts = np.unique(packed, return_counts=True)
        values = (
            each + low for each, low in zip(np.unravel_index(used, widths), lows, strict=True)
        )
        return cls(dict(zip(keys, values, strict=True)), {"count": counts})

    @classmethod
    def merged(cls, tables: Sequence[Self]) -> Self:
        first = tables[0]
        if len(tables := [each for each in tables if len(each)] or [first]) == 1:
            return tables[0]
        longest = [each.longest for each in tables if each.longest]
        starts_and_ends = [np.concatenate(columns) for columns in zip(*longest, strict=True)]
        return cls.of(
            {name: np.concatenate([each[name] for each in tables]) for name in first.keys},
            {name: np.concatenate([each[name] for each in tables]) for name in first.sums},
            (starts_and_ends[0], starts_and_ends[1]) if longest else None,
        )

    def __len__(self) -> int:
        return len(next(iter(self.keys.values())))

    def __getitem__(self, name: str) -> Numbers:
        return self.keys[name] if name in self.keys else self.sums[name]

    def by(self, *names: str, **new_keys: Numbers) -> Self:
        """Returns coarser groups: by some of the keys, and by new ones with a value for each row."""
        return self.of({name: self[name] for name in names} | new_keys, self.sums, self.longest)

    def with_key(self, name: str, values: Numbers) -> Self:
        """Returns the groups with new values for one key.

        The groups are not merged again, so different old values must get different new values.
        """
        return type(self)(self.keys | {name: values}, self.sums, self.longest)

    def where(self, rows: Numbers) -> Self:
        return type(self)(
            {name: column[rows] for name, column in self.keys.items()},
            {name: column[rows] for name, column in self.sums.items()},
            self.longest and (self.longest[0][rows], self.longest[1][rows]),
        )

    def among(self, key: str, values: Iterable[int]) -> Self:
        return self.where(rows_with(np.array(sorted(values), np.int64), self[key]) != NO_ROW)

    def rows(self, *names: str) -> Iterator[tuple[Any, ...]]:
        return zip(*(self[name].tolist() for name in names), strict=True)

    def total(self, name: str) -> int:
        return int(self.sums[name].sum())

    def sum_by(self, key: str, name: str) -> dict[int, Any]:
        return dict(self.of({key: self[key]}, {name: self[name]}).rows(key, name))

    def longest_span(self) -> Span | None:
        """Returns the longest member of all the groups, if any member has times."""
        if not self.longest or not (is_timed := self.longest[1] < LARGEST).any():
            return None
        starts, ends = (column[is_timed] for column in self.longest)
        row = np.lexsort((starts, ends - starts))[-1]
        return Span(int(starts[row]), int(ends[row]))


def _longest(
    groups: Numbers, count: int, starts: Numbers, ends: Numbers
) -> tuple[Numbers, Numbers]:
    """Returns the start and end of each group's longest member.

    Members with no end are ignored. If a group has only such members, its end is LARGEST.
    """
    lengths = lengths_of(starts, ends, -LARGEST)
    longest, latest = np.full(count, -LARGEST), np.full(count, -LARGEST)
    np.maximum.at(longest, groups, lengths)
    rows = np.flatnonzero(lengths == longest[groups])
    np.maximum.at(latest, groups[rows], starts[rows])
    return latest, np.where(longest == -LARGEST, LARGEST, latest + longest)
