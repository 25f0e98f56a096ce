"""Writes gputime's own format, to keep an imported file or to cut a piece out of a long recording."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from gputime import __version__
from gputime.exporters.batches import as_texts
from gputime.model.coverage import bounds
from gputime.profile import folder as layout
from gputime.profile.columns import Columns, Numbers
from gputime.profile.database import connect, literals
from gputime.profile.metadata import Manifest, ProcessState, write_json
from gputime.profile.parts import PartIndex, Rows, write_part
from gputime.profile.profile import Profile
from gputime.profile.renaming import nonce, rename
from gputime.profile.schema import TABLES
from gputime.profile.scratch import scratch_folder
from gputime.profile.slices import TIME_GRAIN, slices
from gputime.profile.views import rows_of_files
from gputime.profile.writer import ProfileWriter

_ROWS_PER_BATCH = 500_000  # few, because a batch has every column and holds text as Python strings


def write_profile(profile: Profile, manifest: Manifest, folder: Path) -> None:
    with scratch_folder() as scratch, connect(scratch, folders=[folder]) as connection:
        writer = ProfileWriter(folder, connection, origin_ns=0)
        for _, process in profile.each_process():
            own = process.only_process
            # Nothing will be added to the copy. Its manifest says if a process was still running.
            written = writer.add_process(
                replace(own.state, ended=own.state.ended or own.was_running)
            )
            for table in filter(process.has, TABLES):
                for columns in table_batches(process, table):
                    writer.add(written, table, columns)
        # A new job id, so that no launcher takes this copy for its own job's folder.
        writer.finish(replace(manifest, created_by=f"gputime {__version__}", job=nonce()))
        for name, state, parts in sample_parts(profile, manifest):
            (folder / name).mkdir()
            for number, rows in enumerate(parts):
                write_part(
                    connection,
                    layout.part_folder(folder / name, number),
                    rows,
                    PartIndex([], state),
                )
    for invocation in profile.invocations:
        write_json(
            layout.invocation_file(folder, nonce()),
            replace(invocation, processes=min(invocation.processes, len(profile.processes))),
        )


def write_zip(folder: Path, path: Path) -> None:
    rename(Path(shutil.make_archive(str(path), "zip", folder)), path)


def table_batches(process: Profile, table: str) -> Iterator[Columns]:
    conditions: Sequence[str] = ["true"]
    if "start_ns" in TABLES[table].columns:
        spans = slices(process, [table], "start_ns", TIME_GRAIN, _ROWS_PER_BATCH)
        conditions = [
            *(f"start_ns >= {low} AND start_ns < {high}" for low, high in spans),
            "start_ns IS NULL",
        ]
    for condition in conditions:
        arrays = process.arrays(
            f"SELECT * EXCLUDE (process) FROM {process.collected(table)} WHERE {condition}"
        )
        yield _columns(arrays)


def sample_parts(
    profile: Profile, manifest: Manifest
) -> Iterator[tuple[str, ProcessState, Iterator[list[Rows]]]]:
    """Yields each sampler's folder name, its state, and its parts, cut to the selected processes and time."""
    low, high = bounds(manifest.from_ns, manifest.to_ns)
    pids = defaultdict(list)
    for each in map(profile.sampling.processes.__getitem__, profile.sampled_numbers):
        pids[each.log].append(each.state.pid)

    def part(number: int, segment: int) -> list[Rows]:
        rows = []
        for table, files in profile.sampling.logs[number].files.items():
            source = rows_of_files(table, [(0, each) for each in files if each.segment == segment])
            in_time = f"AND start_ns <= {high} AND end_ns >= {low}" * (table == "sample_runs")
            sql = f"FROM ({source}) WHERE pid IN ({literals([-1, *pids[number]])}) {in_time}"
            rows.append(Rows(table, _columns(profile.file_arrays(sql))))
        return rows

    for number, log in enumerate(profile.sampling.logs):
        if log.folder:
            yield (
                log.folder.name,
                log.state,
                map(partial(part, number), range(log.last_segment + 1)),
            )


def _columns(arrays: Mapping[str, Numbers]) -> Columns:
    return {name: as_texts(each) if each.dtype == object else each for name, each in arrays.items()}
