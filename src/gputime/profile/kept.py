"""Drops a process's old events, and keeps what its later events still need."""

import shutil
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from gputime.profile import folder as layout
from gputime.profile.database import Connection
from gputime.profile.parts import Part, PartIndex, make_durable, write_queried_part
from gputime.profile.process import assemble_process
from gputime.profile.profile import Profile
from gputime.profile.schema import GPU_WORK_TABLES
from gputime.profile.views import rows_of_files

_LAST_AT_ITS_ADDRESS = "row_number() OVER (PARTITION BY address ORDER BY start_ns DESC, {}) = 1"
# The tables whose old rows may still matter, each with a clause that picks those.
LASTING = dict.fromkeys(
    (
        "frames", "submodules", "generated_lines", "devices", "threads", "streams", "green_contexts",
        "past_steps", "past_work", "sampled_frames", "sampled_processes",
    ),
    "",
) | {
    "collective_calls": "WHERE bytes IS NULL",
    "memory_events": f"QUALIFY {_LAST_AT_ITS_ADDRESS.format('correlation DESC')} AND name = 'allocate'",
    "tensor_events": f"QUALIFY {_LAST_AT_ITS_ADDRESS.format('is_free')} AND NOT is_free",
}  # fmt: skip


def replace_parts(connection: Connection, parts: Sequence[Part], own: Mapping[str, str]) -> Part:
    """Replaces a process's oldest parts by one. `own` has the queries for the tables that the caller fills.

    Readers see either the old parts or the new one. Raises OSError.
    """
    process, last = assemble_process(parts, [], verify=False), parts[-1]
    queries = {
        table: f"SELECT DISTINCT * FROM ({rows_of_files(table, [(0, each) for each in files])}) {LASTING[table]}"
        for table, files in process.files.items()
        if table in LASTING
    }
    state = replace(process.state, kept_from_ns=process.state.end_ns)
    index = PartIndex(
        [], state, first_chunk=0, last_chunk=max(each.index.last_chunk or 0 for each in parts)
    )
    folder = layout.kept_folder(last.folder.parent, last.segment)
    kept = write_queried_part(connection, folder, queries | dict(own), index)
    make_durable(kept)
    for part in parts:
        shutil.rmtree(part.folder, ignore_errors=True)
    return kept


def without_events(part: Part) -> Part:
    files = [each for each in part.index.files if each.table in LASTING]
    state = replace(part.index.process, kept_from_ns=part.index.process.end_ns)
    return Part(part.folder, replace(part.index, files=files, process=state))


def without_stragglers(profile: Profile) -> Profile:
    """Hides the few events from before a process's kept time, which are there because they were written late."""
    cuts = [
        f"WHEN {number} THEN {each.state.kept_from_ns}"
        for number, each in profile.processes.items()
        if each.state.kept_from_ns is not None
    ]
    if not cuts:
        return profile
    cut = f"(CASE process {' '.join(cuts)} END)"
    return (
        profile.where(f"coalesce(start_ns >= {cut}, true)", *GPU_WORK_TABLES.values())
        .where(
            f"coalesce(end_ns >= {cut}, true)",
            "calls",
            "ranges",
            "overheads",
            "page_faults",
            "openacc",
        )
        .where(f"bytes IS NULL OR coalesce(start_ns >= {cut}, true)", "collective_calls")
    )
