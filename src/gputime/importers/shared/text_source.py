"""Reads a text file as UTF-8, however it was compressed, encoded or saved."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

import chardet

from gputime.errors import GputimeError
from gputime.importers.shared.sink import Progress

MAX_EXPANSION = 300  # real traces shrink 10 to 30 times
MAX_LINE_BYTES = 1 << 20
_ALWAYS_ALLOWED_BYTES = 64 << 20
_BLOCK_BYTES, _HEAD_BYTES = 4 << 20, 256 << 10
_GZIP_MAGIC = b"\x1f\x8b"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_STRAIGHT = str.maketrans("“”„‟‘’\xa0\u202f", '""""\'\'  ')


class TextSource:
    def __init__(self, path: Path, progress: Progress = lambda name, done: None) -> None:
        self.path = path
        self.is_cut_off = False
        self._progress = progress

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        stored = self._stored_blocks(size or _BLOCK_BYTES)
        first = next(stored, b"")
        encoding = chardet.detect(first, include_encodings=_ENCODINGS, no_match_encoding="utf-8")[
            "encoding"
        ]
        # None means binary.
        texts = codecs.iterdecode(chain([first], stored), encoding or "utf-8", "replace")
        yield from map(str.encode, texts)

    def head(self) -> str:
        return next(self.blocks(_HEAD_BYTES), b"").decode()

    def lines(self) -> Iterator[str]:
        """Yields lines with straight quotes and plain spaces. Lines too long for a record are cut."""
        rest = b""
        for block in self.blocks():
            *lines, rest = (rest + block).replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
            rest = rest[:MAX_LINE_BYTES]
            yield from (
                straighten(line[:MAX_LINE_BYTES].decode(errors="replace")) for line in lines
            )
        yield straighten(rest.decode(errors="replace"))

    def _stored_blocks(self, size: int) -> Iterator[bytes]:
        total, unpacked = max(1, self.path.stat().st_size), 0
        with self.path.open("rb") as file:
            stream: BufferedIOBase = (
                gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MAGIC else file
            )
            while block := self._read(stream, size):
                unpacked += len(block)
                if unpacked > max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * file.tell()):
                    raise GputimeError(
                        f"{self.path} unpacks to over {MAX_EXPANSION} times its size, which is the limit.",
                        "If you trust it, gunzip it yourself and open the result.",
                    )
                self._progress(self.path.name, file.tell() / total)
                yield block

    def _read(self, stream: BufferedIOBase, size: int) -> bytes:
        """Reads a block in pieces, so that a cut-off gzip file yields everything before the cut."""
        block = bytearray()
        try:
            while len(block) < size and not self.is_cut_off and (piece := stream.read1(size)):
                block += piece
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.is_cut_off = True
        return bytes(block)


def straighten(text: str) -> str:
    """Undoes what word processors, forums and terminals do to pasted text."""
    text = _COLOUR.sub("", text) if "\x1b" in text else text
    return text if text.isascii() else text.translate(_STRAIGHT)
