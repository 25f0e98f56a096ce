"""Rows on their way into a table, held as columns. A masked value is NULL."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]
LARGEST = 2**62  # beyond any time or size, and leaves room to subtract two


@dataclass(frozen=True)
class Texts:
    """A column of text: for each row, a place in `values`."""

    codes: Numbers
    values: Sequence[str | None]

    @classmethod
    def of(cls, texts: Iterable[str | None]) -> "Texts":
        places: dict[str | None, int] = {}
        codes = [places.setdefault(text, len(places)) for text in texts]
        return cls(np.array(codes, np.int64), list(places))

    @classmethod
    def from_numbers(cls, numbers: Numbers, text_of: Callable[[int], str | None]) -> "Texts":
        """Converts numbers to texts.

        `text_of` is called once for each distinct number, and with -1 for NULL.
        """
        distinct, codes = np.unique(np.ma.filled(numbers, -1), return_inverse=True)
        return cls(codes, [text_of(number) for number in distinct.tolist()])

    @classmethod
    def from_enum(
        cls, numbers: Numbers, names: Sequence[str | None] | Mapping[int, str]
    ) -> "Texts":
        by_number = names if isinstance(names, Mapping) else dict(enumerate(names))
        return cls.from_numbers(numbers, by_number.get)

    def map(self, change: Callable[[str], str | None], null: str | None = None) -> "Texts":
        return Texts(self.codes, [null if text is None else change(text) for text in self.values])

    def is_null(self) -> Numbers:
        return np.array([text is None for text in self.values], bool)[self.codes]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Numbers) -> "Texts":
        return Texts(self.codes[rows], self.values)


Column = Numbers | Texts
Columns = Mapping[str, Column]


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def joined(batches: Sequence[Columns]) -> Columns:
    """Concatenates the batches, which must have the same columns."""
    return {name: _joined([batch[name] for batch in batches]) for name in batches[0]}


def _joined(columns: Sequence[Column]) -> Column:
    coded = [each for each in columns if isinstance(each, Texts)]
    if len(columns) == 1:
        return columns[0]
    if not coded:
        return np.ma.asarray(np.ma.concatenate(columns))
    merged = Texts.of(text for each in coded for text in each.values)
    own = np.split(merged.codes, np.cumsum([len(each.values) for each in coded])[:-1])
    return Texts(
        np.concatenate([codes[each.codes] for codes, each in zip(own, coded, strict=True)]),
        merged.values,
    )


def take(columns: Columns, rows: Numbers) -> dict[str, Column]:
    return {name: column[rows] for name, column in columns.items()}


def column_of(values: Sequence[Any], is_text: bool) -> Column:
    """Converts Python values to a column of texts or integers.

    A value that has another type, or is too large, becomes NULL.
    """
    if is_text:
        return Texts.of(each if type(each) is str else None for each in values)
    if set(map(type, values)) == {int} and -LARGEST < min(values) <= max(values) < LARGEST:
        return np.array(values, np.int64)
    whole = [each if type(each) is int and abs(each) < LARGEST else _whole(each) for each in values]
    return np.ma.masked_equal(np.array(whole, np.int64), LARGEST, copy=False)


def reals_of(values: Sequence[Any]) -> Numbers:
    return np.ma.masked_invalid(
        np.array([each if isinstance(each, int | float) else np.nan for each in values], float)
    )


def _whole(value: object) -> int:
    """Returns the integer in a value such as 7.0 or "7", or LARGEST if it holds none.

    Files that went through another program may have such values.
    """
    if isinstance(value, str) and value.isdecimal() and len(value) < 19:
        return int(value)
    if isinstance(value, float | bool) and abs(value) < LARGEST and value == int(value):
        return int(value)
    return LARGEST


def records_of(columns: Columns) -> list[dict[str, Any]]:
    values = (
        [each.values[code] for code in each.codes] if isinstance(each, Texts) else each.tolist()
        for each in columns.values()
    )
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def numbers(columns: Columns, name: str) -> Numbers:
    column = columns[name]
    if isinstance(column, Texts):
        raise ValueError(f"{name} holds text")
    return column


def texts(columns: Columns, name: str) -> Texts:
    column = columns[name]
    if not isinstance(column, Texts):
        raise ValueError(f"{name} holds numbers")
    return column
