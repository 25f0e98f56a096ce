"""Decodes one segment of the collector's log. docs/format.md describes the bytes."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from gputime.errors import GputimeError
from gputime.profile.columns import Column, Columns, Numbers, Texts
from gputime.profile.metadata import Integer

LOG_VERSION = 1

_MAGIC = b"\x89GPT"
_FRAME = struct.Struct("<4sIII")  # magic, checksum, sequence, payload bytes
_CHECKED_FROM = 8
_MAX_PAYLOAD_BYTES = 256 << 20
_SECTION = struct.Struct("<II")  # kind, bytes
_HEADER_SECTION, _STRINGS_SECTION = 0, 1
_FORMATS = {
    "time": "<i8",
    "text": "<u4",
    "u8": "u1",
    "u16": "<u2",
    "u32": "<u4",
    "u64": "<i8",
    "f64": "<f8",
}
_NULLS = {"time": 0, "u8": 0xFF, "u16": 0xFFFF, "u32": 0xFFFF_FFFF, "u64": -1}

_Size = Annotated[int, Meta(ge=0, le=1 << 16)]


class Field(Struct, frozen=True):
    name: str
    type: Literal["time", "text", "u8", "u16", "u32", "u64", "f64"]
    offset: _Size


class Layout(Struct, frozen=True):
    name: str
    section: int
    bytes: _Size
    fields: list[Field]

    def dtype(self) -> np.dtype[np.void]:
        return np.dtype(
            {
                "names": [field.name for field in self.fields],
                "formats": [_FORMATS[field.type] for field in self.fields],
                "offsets": [field.offset for field in self.fields],
                "itemsize": self.bytes,
            }
        )


class Header(Struct, frozen=True):
    log_version: int
    launcher: str
    host: str
    pid: Integer
    parent_pid: Integer
    command: list[str]
    variables: dict[str, str]
    origin_ns: Integer
    start_ns: Integer
    records: list[Layout]


@dataclass(frozen=True)
class Chunk:
    sequence: int
    sections: dict[int, memoryview]
    end: int  # in the bytes that it was parsed from


class Segment:
    """One file of the raw log, parsed into its header and its intact chunks.

    The constructor raises ValueError if the file has no intact header.
    """

    def __init__(self, data: bytes) -> None:
        found = list(_intact_chunks(data))
        first = next((each for each in found if _HEADER_SECTION in each.sections), None)
        if first is None:
            raise ValueError("it has no header")
        self.header = _decode_header(first.sections[_HEADER_SECTION])
        self._layouts = {layout.name: layout for layout in self.header.records}
        self.chunks: list[Chunk] = []
        self._add(found)

    def extend(self, data: bytes) -> int:
        """Adds the chunks in later bytes of the file, and returns where in them the last intact one ends."""
        found = list(_intact_chunks(data))
        self._add(found)
        return found[-1].end if found else 0

    def _add(self, chunks: Sequence[Chunk]) -> None:
        for chunk in chunks:
            is_new = not self.chunks or chunk.sequence > self.chunks[-1].sequence
            if is_new and _HEADER_SECTION not in chunk.sections:
                self.chunks.append(chunk)

    @property
    def lost_chunks(self) -> int:
        """Those between the first and the last that survive."""
        if not self.chunks:
            return 0
        return self.chunks[-1].sequence - self.chunks[0].sequence + 1 - len(self.chunks)

    def chunks_with(self, record: str) -> list[Chunk]:
        layout = self._layouts.get(record)
        return [chunk for chunk in self.chunks if layout and layout.section in chunk.sections]

    def records(self, record: str, chunks: Sequence[Chunk] | None = None) -> Columns:
        """Empty where there are none. Times count from the profile's origin."""
        wanted = self.chunks if chunks is None else chunks
        layout = self._layouts.get(record)
        found = [chunk for chunk in wanted if layout and layout.section in chunk.sections]
        if not layout or not found:
            return {}
        sections = [chunk.sections[layout.section] for chunk in found]
        if not layout.bytes or any(len(section) % layout.bytes for section in sections):
            raise ValueError(f"its {record} do not fit their layout")
        rows = np.frombuffer(b"".join(sections), layout.dtype())
        counts = [len(section) // layout.bytes for section in sections]
        return {
            field.name: self._column(field, rows[field.name], found, counts)
            for field in layout.fields
        }

    def _column(
        self, field: Field, stored: Numbers, chunks: Sequence[Chunk], counts: Sequence[int]
    ) -> Column:
        if field.type == "text":
            return _texts(stored, chunks, counts)
        if field.type == "f64":
            return np.ma.masked_invalid(stored.astype(float))
        values = stored.astype(np.int64)
        missing = values == _NULLS[field.type]
        if field.type == "time":
            values -= self.header.origin_ns
        return np.ma.MaskedArray(values, missing) if missing.any() else values


def _intact_chunks(data: bytes) -> Iterator[Chunk]:
    view = memoryview(data)
    # Each false start costs a checksum, so a file made of them could take for ever.
    effort_left = 8 * len(data)
    start = data.find(_MAGIC)
    while 0 <= start <= len(data) - _FRAME.size and effort_left > 0:
        _, checksum, sequence, size = _FRAME.unpack_from(data, start)
        end = start + _FRAME.size + size
        if size <= _MAX_PAYLOAD_BYTES and end <= len(data):
            effort_left -= size
            if zlib.crc32(view[start + _CHECKED_FROM : end]) == checksum:
                yield Chunk(sequence, _sections(view[start + _FRAME.size : end]), end)
                start = end - 1
        start = data.find(_MAGIC, start + 1)


def _sections(payload: memoryview) -> dict[int, memoryview]:
    sections = {}
    while len(payload) >= _SECTION.size:
        kind, size = _SECTION.unpack_from(payload)
        sections[kind] = payload[_SECTION.size : _SECTION.size + size]
        payload = payload[_SECTION.size + size :]
    return sections


def _decode_header(section: memoryview) -> Header:
    text = str(section, "utf-8", "replace")
    try:
        version = msgspec.json.decode(text, type=dict[str, object]).get("log_version")
        if isinstance(version, int) and version > LOG_VERSION:
            raise GputimeError(
                f"This profile has a log of version {version}; this gputime reads {LOG_VERSION}.",
                "Upgrade gputime to open it.",
            )
        return msgspec.json.decode(text, type=Header)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"its header is not valid: {error}") from None


def _texts(places: Numbers, chunks: Sequence[Chunk], counts: Sequence[int]) -> Texts:
    """Each chunk numbers its own strings. This gives them one numbering, with 0 for NULL."""
    codes_of: dict[bytes, int] = {}
    codes = []
    for chunk, in_chunk in zip(chunks, np.split(places, np.cumsum(counts)[:-1]), strict=True):
        strings = bytes(chunk.sections.get(_STRINGS_SECTION, b"")).split(b"\0")
        if len(in_chunk) and in_chunk.max() >= len(strings):
            raise ValueError("a record names a string that is not there")
        renumbered = np.zeros(len(strings), np.int32)
        for place in (np.flatnonzero(np.bincount(in_chunk)[1:]) + 1).tolist():
            renumbered[place] = codes_of.setdefault(strings[place - 1], len(codes_of) + 1)
        codes.append(renumbered[in_chunk])
    return Texts(
        np.concatenate(codes), [None, *(text.decode(errors="replace") for text in codes_of)]
    )
