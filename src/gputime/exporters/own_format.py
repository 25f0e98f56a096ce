"""Writes gputime's own format, to keep an imported file or to cut a piece out of a long recording."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gputime import __version__
from gputime.exporters.batches import as_texts
from gputime.profile import folder as layout
from gputime.profile.columns import Columns
from gputime.profile.database import connect
from gputime.profile.metadata import Manifest, write_json
from gputime.profile.profile import Profile
from gputime.profile.renaming import nonce, rename
from gputime.profile.schema import TABLES
from gputime.profile.scratch import scratch_folder
from gputime.profile.slices import TIME_GRAIN, slices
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
        arrays = process.arrays(f"SELECT * EXCLUDE (process) FROM {table} WHERE {condition}")
        yield {
            name: as_texts(array) if array.dtype == object else array
            for name, array in arrays.items()
        }
