"""Imports one or more files, as the ranks of one job, into a profile folder."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gputime import __version__
from gputime.errors import GputimeError
from gputime.importers.detection import detect
from gputime.importers.shared.format import Format
from gputime.importers.shared.sink import Progress, Sink
from gputime.profile import folder as layout
from gputime.profile.database import connect
from gputime.profile.metadata import FORMAT_VERSION, Manifest, Problem
from gputime.profile.renaming import nonce
from gputime.profile.writer import NewProcess, ProfileWriter
from gputime.units import counted, listed

_YEAR_2000_NS = 946_684_800 * 10**9
_REMARKS = {
    "repaired": "{} had a bad quote, backslash or byte, and were repaired.",
    "doubled_calls": "{} repeated a call, and were left out.",
    "counter_ranges": "{} of hardware counters are not read; collecting them turns kernel tracing off.",
}


def import_job(paths: Sequence[Path], scratch: Path, progress: Progress) -> Path:
    folder = scratch / "imported"
    with connect(scratch, folders=[scratch]) as connection:
        sink = Sink(ProfileWriter(folder, connection), scratch, progress)
        files = [file for path in paths for file in _files_in(path, sink.note)]
        by_file = []
        for path, format in files:
            known = len(sink.writer.processes)
            format.read(path, sink)
            by_file.append((path, sink.writer.processes[known:]))
        if len(files) > 1:
            _assign_ranks(by_file)
        sink.writer.finish(_manifest(sink, [format for _, format in files]))
    return folder


def job_files(paths: Sequence[Path]) -> list[Path]:
    return [file for path in dict.fromkeys(paths) for file, _ in _files_in(path, lambda *_: None)]


def rank_of_file(path: Path, place: int) -> int:
    named = re.search(r"rank[-_. ]?(\d{1,9})", path.name, re.IGNORECASE)
    return int(named[1]) if named else place


def _files_in(path: Path, note: Callable[[str, str, str], None]) -> Iterator[tuple[Path, Format]]:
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
        ours = [each for each in entries if layout.is_profile(each)]
        fix = (
            f"Name one of the profiles in it, such as {ours[0]}."
            if ours
            else "Name a profile's file or folder."
        )
        raise GputimeError(
            f"{path} has no file that gputime reads.",
            str(next(iter(refused.values()))) if len(refused) == 1 and not ours else fix,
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


def _assign_ranks(by_file: Sequence[tuple[Path, list[NewProcess]]]) -> None:
    """Where a file states no rank, takes the one in its name, or else its place in the order."""
    for place, (path, processes) in enumerate(by_file):
        for process in processes:
            if process.state.rank is None:
                process.state = replace(process.state, rank=rank_of_file(path, place))


def _manifest(sink: Sink, formats: list[Format]) -> Manifest:
    for key, message in _REMARKS.items():
        if sink.counts[key]:
            sink.note(key, message.format(counted(sink.counts[key], "record")))
    if sink.counts["untimed"]:
        message = f"{counted(sink.counts['untimed'], 'record')} came with no valid times"
        fix = "They are included in counts, but not in durations."
        sink.problems.append(Problem("untimed", f"{message}.", fix))
    if sink.counts["skipped"]:
        message = (
            f"{counted(sink.counts['skipped'], 'record')} could not be read{sink.first_skipped}."
        )
        sink.problems.append(
            Problem("skipped", message, "Open the original file, as its tool wrote it.")
        )
    if len(formats) > 1 and (len(sink.epochs_ns) > 1 or None in sink.epochs_ns):
        sink.note(
            "clocks_differ",
            "These files count time from different origins, so they do not line up.",
        )

    epoch = next(iter(sink.epochs_ns)) if len(sink.epochs_ns) == 1 else None
    shift_ns = sink.writer.settle_origin()
    origin = (epoch or 0) + shift_ns
    from_ns, to_ns = (
        None if each is None or len(formats) > 1 else max(0, each - shift_ns)
        for each in sink.excerpt_ns
    )
    names = list(dict.fromkeys(format.name for format in formats))
    return Manifest(
        FORMAT_VERSION,
        f"gputime {__version__}",
        job=nonce(),
        origin_unix_ns=origin if epoch is not None and _YEAR_2000_NS < origin < 2**62 else None,
        source=" and ".join(names),
        problems=sink.problems,
        notes=sink.notes,
        from_ns=from_ns,
        to_ns=to_ns,
    )
