"""Decides which of the files that the user named are read, and which of them belong to one process."""

import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from gputime.errors import GputimeError
from gputime.importers.detection import detect
from gputime.importers.shared.format import Format, Peek
from gputime.importers.shared.sink import Sink
from gputime.profile import folder as layout
from gputime.units import listed

_DEEPEST_FOLDER, _MOST_FOLDERS, _FILES_TRIED = 4, 200, 3

_Note = Callable[[str, str, str], None]


@dataclass(frozen=True)
class Source:
    """One file, or the files of one process's recording windows."""

    paths: tuple[Path, ...]
    format: Format

    def read(self, sink: Sink) -> None:
        if len(self.paths) > 1 and self.format.read_windows:
            self.format.read_windows(self.paths, sink)
        else:
            self.format.read(self.paths[0], sink)


def job_sources(paths: Sequence[Path], note: _Note = lambda *_: None) -> list[Source]:
    files = [file for path in dict.fromkeys(paths) for file in _files_in(path, note)]
    peeks = {
        path: format.peek(path) if format.peek and len(files) > 1 else Peek()
        for path, format in files
    }
    merged = [path for path, each in peeks.items() if each.is_merged]
    if merged and sum(each.process is not None for each in peeks.values()) > 1:
        names = listed([each.name for each in merged])
        note(
            "merged_file_passed_over",
            f"The ranks' own files were read, and not their merger in {names}.",
            "",
        )
        files = [each for each in files if each[0] not in merged]
    groups: dict[Hashable, Source] = {}
    for path, format in files:
        peek = peeks[path]
        key = path if peek.process is None else (peek.process, _rank_in_name(path))
        earlier = groups[key].paths if key in groups else ()
        if any(peeks[each].time == peek.time for each in earlier):  # so not a later window
            key, earlier = path, ()
        groups[key] = Source((*earlier, path), format)
    return list(groups.values())


def rank_of_file(path: Path, place: int) -> int:
    return place if (named := _rank_in_name(path)) is None else named


def _rank_in_name(path: Path) -> int | None:
    named = re.search(r"rank[-_. ]?(\d{1,9})", path.name, re.IGNORECASE)
    return int(named[1]) if named else None


def _files_in(path: Path, note: _Note) -> Iterator[tuple[Path, Format]]:
    """Yields the file and its format, or each file of a folder that gputime can import.

    A file is skipped if the folder also has its exported or unzipped form.
    """
    if not path.is_dir():
        yield path, detect(path)
        return
    entries = sorted(
        (each for each in path.iterdir() if not each.name.startswith(".")), key=_natural_order
    )
    found, refused = [], {}
    for file in filter(Path.is_file, entries):
        try:
            found.append((file, detect(file)))
        except GputimeError as error:
            refused[file.name] = error
    if not found:
        raise GputimeError(
            f"{path} has no file that gputime reads.",
            _what_to_open(path, entries, list(refused.values())),
        )
    if refused:
        note(
            "files_passed_over",
            f"These files are not profiles, and were passed over: {listed(list(refused))}.",
            "Open one of them by itself to see why.",
        )
    names = {file for file, _ in found}
    for file, format in found:
        is_exported = format.export_suffix and file.with_suffix(format.export_suffix) in names
        is_unpacked = file.suffix == ".gz" and file.with_suffix("") in names
        if not (is_exported or is_unpacked):
            yield file, format


def _natural_order(path: Path) -> list[tuple[int, str]]:
    return [
        (int(word), "") if word.isdecimal() else (-1, word)
        for word in re.split(r"(\d+)", path.name)
    ]


def _what_to_open(folder: Path, entries: Sequence[Path], refusals: Sequence[GputimeError]) -> str:
    if ours := [each for each in entries if layout.is_profile(each)]:
        return f"Name one of the profiles in it, such as {ours[0]}."
    if inner := list(islice(_folders_with_files(folder), 4)):
        return f"Open one of the folders in it: {listed(list(map(str, inner[:3])))}{', or another' * (len(inner) > 3)}."
    return str(refusals[0]) if len(refusals) == 1 else "Name a profile's file or folder."


def _folders_with_files(top: Path) -> Iterator[Path]:
    for name, folders, files in islice(os.walk(top), _MOST_FOLDERS):
        folder = Path(name)
        is_deepest = len(folder.relative_to(top).parts) >= _DEEPEST_FOLDER
        shown = (each for each in folders if not (is_deepest or each.startswith(".")))
        folders[:] = sorted(shown, key=lambda each: _natural_order(Path(each)))
        likeliest = sorted(
            files, key=lambda each: (not re.search("trace|prof|report|sqlite", each), each)
        )
        for file in likeliest[:_FILES_TRIED] if folder != top else ():
            with suppress(GputimeError, OSError):
                if layout.is_profile(folder) or (
                    (folder / file).is_file() and detect(folder / file)
                ):
                    folders.clear()
                    yield folder
                    break
