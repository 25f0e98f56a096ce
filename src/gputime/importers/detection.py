"""Finds a file's format from its content, or refuses the file and says what it is."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

from gputime.errors import GputimeError
from gputime.importers.look_alikes import BY_SUFFIX, look_alike_in
from gputime.importers.registry import FORMATS
from gputime.importers.shared.format import BinaryFormat, Format, SqliteFormat, TextFormat
from gputime.importers.shared.sqlite_source import SqliteSource
from gputime.importers.shared.text_source import TextSource, straighten

MAX_PREAMBLE_BYTES = 64 << 20  # of a program's own output, above the first record
_BLOCK_BYTES = 256 << 10
_OVERLAP_CHARACTERS = 8192  # so that a record across two blocks is still seen whole
_LONGEST_MAGIC_BYTES = 64
_SQLITE_MAGIC = b"SQLite format 3\0"


def detect(path: Path) -> Format:
    with path.open("rb") as file:
        start = file.read(_LONGEST_MAGIC_BYTES)
    if start.startswith(_SQLITE_MAGIC):
        return _sqlite_format(path)
    for each in FORMATS:
        if isinstance(each, BinaryFormat) and start.startswith(each.magic):
            return each
    return _text_format(path)


def _sqlite_format(path: Path) -> Format:
    with closing(SqliteSource(path)) as source:
        for each in FORMATS:
            if isinstance(each, SqliteFormat) and each.recognises(source):
                return each
    raise GputimeError(
        f"{path} is a SQLite file, but neither nvprof's nor Nsight Systems'.",
        "Open a file from `nvprof -o FILE` or `nsys export --type sqlite`.",
    )


def _text_format(path: Path) -> Format:
    look_alike = None
    for number, text in enumerate(_overlapping_blocks(path)):
        for each in FORMATS:
            if isinstance(each, TextFormat) and each.recognises(text):
                return each
        look_alike = look_alike or look_alike_in(text, is_start_of_file=number == 0)
    by_suffix = (each for suffix, each in BY_SUFFIX.items() if path.name.endswith(suffix))
    if look_alike := next(by_suffix, look_alike):
        raise GputimeError(f"{path} {look_alike.what}.", look_alike.fix)
    raise GputimeError(
        f"{path} is not a profile that gputime reads.",
        "It reads its own folders and zips, and these formats: "
        f"{', '.join(each.name for each in FORMATS)}.",
    )


def _overlapping_blocks(path: Path) -> Iterator[str]:
    """Yields the file's text, until the limit on a preamble or a block that looks binary."""
    text, searched = "", 0
    blocks = TextSource(path).blocks(_BLOCK_BYTES)
    for block in chain([next(blocks, b"")], blocks):
        decoded = straighten(block.decode("utf-8", "replace")).replace("\r", "\n")
        text = text[-_OVERLAP_CHARACTERS:] + decoded
        yield text
        searched += len(block)
        if searched > MAX_PREAMBLE_BYTES or block.count(0) > len(block) // 100:
            return
