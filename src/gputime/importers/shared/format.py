"""Describes a file format: how to recognise a file of it, and how to read one."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from gputime.importers.shared.sink import Sink
from gputime.importers.shared.sqlite_source import SqliteSource

Reader = Callable[[Path, Sink], None]


@dataclass(frozen=True)
class Peek:
    """What the first lines of a file say about whose it is."""

    is_merged: bool = False  # from the files of several ranks
    process: Hashable = None  # equal for the files of one process; None if that is not known
    time: Hashable = None  # of its first event


@dataclass(frozen=True)
class Format:
    name: str  # shown in reports as the profile's source
    read: Reader
    # In a folder, a file is left out if its export, with this suffix, lies beside it.
    export_suffix: str | None = None
    # For a tool that writes a file for each recording window, or merges the ranks' files.
    peek: Callable[[Path], Peek] | None = None
    read_windows: Callable[[Sequence[Path], Sink], None] | None = None


@dataclass(frozen=True, kw_only=True)
class BinaryFormat(Format):
    magic: bytes  # the first bytes of every such file


@dataclass(frozen=True, kw_only=True)
class SqliteFormat(Format):
    recognises: Callable[[SqliteSource], bool]


@dataclass(frozen=True, kw_only=True)
class TextFormat(Format):
    # It is given one decoded block at a time, since other output may come before the first record.
    recognises: Callable[[str], bool]


def sqlite_reader(read: Callable[[SqliteSource, Sink], None]) -> Reader:
    """Returns a reader that opens the database for `read`, and reports any damage that it met."""

    def read_file(path: Path, sink: Sink) -> None:
        with closing(SqliteSource(path)) as source:
            read(source, sink)
            if source.is_damaged:
                sink.cut_off(path)

    return read_file
