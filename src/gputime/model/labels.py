"""Labels: the text and the other repeating columns of events, each combination stored once.

An event holds only its label's code, so that millions of them can be handled as arrays.
"""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct

from gputime.model.arrays import NO_ROW, no_numbers, rows_with
from gputime.profile.columns import Numbers

SMALL_COPY_BYTES = 64 << 10
SHORTEST_SHAPED_NS = 20_000  # a shorter kernel is mostly latency, whatever its grid

_LOW_BITS = (1 << 15) - 1


class LaunchShape(Struct, frozen=True, array_like=True):
    blocks: float | None
    threads: float | None
    registers: int | None
    shared_bytes: int | None
    carveout_percent: int | None
    context: int | None


class WorkLabel(Struct, frozen=True, array_like=True):
    kind: str  # kernel, copy, memset or graph
    name: str
    shape: LaunchShape | None = None  # of a kernel that ran for at least SHORTEST_SHAPED_NS
    # The rest describe a copy.
    direction: str | None = None
    source_memory: str | None = None
    destination_memory: str | None = None
    is_small: bool | None = None
    is_migration: bool = False
    in_graph: bool = False


class CallLabel(Struct, frozen=True, array_like=True):
    name: str
    kind: str | None
    error: str | None
    expects_work: bool | None = None  # if None, its kind says whether it must lead to GPU work


class RangeLabel(Struct, frozen=True, array_like=True):
    """Describes a range, or one of the pauses in the table `overheads`."""

    name: str
    domain: str | None = None
    kind: str | None = None
    is_operator: bool = False  # whether PyTorch's numbers were cut off the name
    inputs: str | None = None  # of an operator


Label = TypeVar("Label", WorkLabel, CallLabel, RangeLabel)


class Catalogue(Generic[Label]):
    """The labels that have been read so far.

    A label has a code, which is its position here, and an id, which is a hash of its content.
    Events hold codes, because they index arrays. Totals hold ids, because they outlive a catalogue.
    """

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self.ids = no_numbers()
        self._codes_by_low_bits = np.full(_LOW_BITS + 1, NO_ROW, np.int32)
        self._columns: dict[Callable[[Label], Any], Numbers] = {}

    def codes_of(
        self, ids: Numbers, describe: Callable[[], Iterable[tuple[int, Label]]]
    ) -> Numbers:
        """Returns the code for each id. `describe` is called only if one of them is new."""
        codes = self._look_up(ids)
        if (codes < 0).any():
            known = set(self.ids.tolist())
            new = {id: label for id, label in describe() if id not in known}
            self.labels += new.values()
            self.ids = np.concatenate((self.ids, np.array(list(new), np.int64)))
            self._codes_by_low_bits[self.ids & _LOW_BITS] = np.arange(len(self.ids))
            codes = self._look_up(ids)
        return codes

    def _look_up(self, ids: Numbers) -> Numbers:
        """Returns the code of each id, or NO_ROW for an id that is not in the catalogue.

        Ids are hashes, so a table indexed by their low bits finds nearly all of them. Only the
        others are searched for.
        """
        codes = self._codes_by_low_bits[ids & _LOW_BITS]
        wrong = np.flatnonzero(np.append(self.ids, -1)[codes] != ids)
        codes[wrong] = rows_with(self.ids, ids[wrong])
        return np.asarray(codes)

    def column(self, value_of: Callable[[Label], int], dtype: type = bool) -> Numbers:
        """Returns an array with the function's value for each code. The function runs once a label."""
        column = self._columns.get(value_of, np.empty(0, dtype))
        if new := self.labels[len(column) :]:
            column = np.concatenate((column, np.array(list(map(value_of, new)), dtype)))
            self._columns[value_of] = column
        return column

    def by_id(self, codes: Numbers) -> dict[int, Label]:
        used = np.flatnonzero(np.bincount(codes))
        return dict(
            zip(self.ids[used].tolist(), map(self.labels.__getitem__, used.tolist()), strict=True)
        )
