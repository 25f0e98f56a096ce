"""Imports one or more files, as the ranks of one job, into a profile folder."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gputime import __version__
from gputime.importers.job_files import job_sources, rank_of_file
from gputime.importers.shared.format import Format
from gputime.importers.shared.sink import Progress, Sink
from gputime.profile.database import connect
from gputime.profile.metadata import FORMAT_VERSION, Manifest, Problem
from gputime.profile.renaming import nonce
from gputime.profile.writer import NewProcess, ProfileWriter
from gputime.units import counted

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
        sources = job_sources(paths, sink.note)
        by_file = []
        for source in sources:
            known = len(sink.writer.processes)
            source.read(sink)
            by_file.append((source.paths[0], sink.writer.processes[known:]))
        if len(sources) > 1:
            _assign_ranks(by_file)
        sink.writer.finish(_manifest(sink, [each.format for each in sources]))
    return folder


def _assign_ranks(by_file: Sequence[tuple[Path, list[NewProcess]]]) -> None:
    """Where a file states no rank, takes the one in its name, or else its place in the order.

    A file with no GPU work beside others that have some is a server's front end, and no rank.
    """
    with_work = [each for each in by_file if any(process.has_gpu_work for process in each[1])]
    for place, (path, processes) in enumerate(with_work or by_file):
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
