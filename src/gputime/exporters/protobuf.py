"""Encodes protobuf messages, so that users need no protobuf library.

Many messages of one layout are made from a `Template`, whose blanks are filled in with NumPy.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from gputime.profile.columns import Numbers

_VARINT, _FIXED_64, _LENGTH_DELIMITED = 0, 1, 2
_ONE_BYTE = [bytes([value]) for value in range(0x80)]
_VARINT_LIMITS = np.array([1 << bits for bits in range(7, 64, 7)], np.uint64)


class Template:
    """Encoded fields, with the offset of each named blank. It can be added to bytes on either side."""

    __slots__ = ("blanks", "data")

    def __init__(self, data: bytes, blanks: Mapping[str, int]) -> None:
        self.data = data
        self.blanks = blanks

    def __len__(self) -> int:
        return len(self.data)

    def __add__(self, after: "Template | bytes") -> "Template":
        if isinstance(after, bytes):
            return Template(self.data + after, self.blanks)
        joined = self.data + after
        return Template(joined.data, {**self.blanks, **joined.blanks})

    def __radd__(self, before: bytes) -> "Template":
        shift = len(before)
        return Template(before + self.data, {name: at + shift for name, at in self.blanks.items()})


Content = TypeVar("Content", bytes, Template)


def varint(value: int) -> bytes:
    if 0 <= value < 0x80:
        return _ONE_BYTE[value]
    value &= 2**64 - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def number(field: int, value: int) -> bytes:
    return varint(field << 3 | _VARINT) + varint(value)


def message(field: int, content: Content) -> Content:
    return varint(field << 3 | _LENGTH_DELIMITED) + varint(len(content)) + content


def text(field: int, value: str) -> bytes:
    return message(field, value.encode(errors="replace"))


def blank_number(field: int, name: str, size: int) -> Template:
    """Returns a field for a varint of `size` bytes."""
    tag = varint(field << 3 | _VARINT)
    return Template(tag + bytes(size), {name: len(tag)})


def blank_fixed(field: int, name: str, count: int = 1) -> Template:
    """Returns `count` fields for 8-byte values. The name refers to the first of them."""
    tag = varint(field << 3 | _FIXED_64)
    return Template((tag + bytes(8)) * count, {name: len(tag)} if count else {})


def varint_sizes(values: Numbers) -> Numbers:
    return np.asarray(1 + np.searchsorted(_VARINT_LIMITS, values.astype(np.uint64), "right"))


class Messages:
    """Copies of templates, one after another. `chosen` gives the template of each."""

    def __init__(self, templates: Sequence[Template], chosen: Numbers) -> None:
        self._templates = templates
        self._chosen = chosen
        contents = np.array([each.data for each in templates], object)
        self.data = bytearray().join(contents[chosen].tolist())
        self._bytes = np.frombuffer(self.data, np.uint8)
        sizes = np.array([len(each) for each in templates], np.int64)[chosen]
        self._starts = np.cumsum(sizes) - sizes

    def blanks(self, name: str) -> tuple[Numbers, Numbers]:
        """Returns the messages that have this blank, and its position in `data` for each."""
        by_template = np.array([each.blanks.get(name, -1) for each in self._templates], np.int64)
        offsets = by_template[self._chosen]
        having = np.flatnonzero(offsets >= 0)
        return having, self._starts[having] + offsets[having]

    def fill_varints(self, positions: Numbers, values: Numbers) -> None:
        rest = values.astype(np.uint64)
        while len(rest):
            continues = rest > 0x7F
            self._bytes[positions] = rest.astype(np.uint8) | continues.view(np.uint8) << 7
            if not continues.all():
                positions, rest = positions[continues], rest[continues]
            positions, rest = positions + 1, rest >> np.uint64(7)

    def fill_fixed(self, positions: Numbers, values: Numbers) -> None:
        """Fills in 8-byte integers or floats."""
        encoded = values.astype(values.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 8)
        for byte in range(8):
            self._bytes[positions + byte] = encoded[:, byte]
