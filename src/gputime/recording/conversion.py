"""Turns one log segment into one part."""

from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import numpy as np
from msgspec.structs import replace

from gputime.profile.columns import (
    LARGEST,
    Column,
    Columns,
    Numbers,
    Texts,
    numbers,
    records_of,
    take,
    texts,
)
from gputime.profile.cupti_enums import with_kinds_named
from gputime.profile.database import Connection
from gputime.profile.kept import LASTING
from gputime.profile.metadata import ProcessState, is_plain_file
from gputime.profile.parts import Part, PartIndex, Rows, write_part
from gputime.profile.schema import THREAD_STATES
from gputime.recording.generated_code import model_lines
from gputime.recording.job import rank_from
from gputime.recording.native_frames import with_source_lines
from gputime.recording.raw_log import Chunk, Segment
from gputime.symbols.demangle import demangle
from gputime.system.compatibility import dotted
from gputime.system.discovery import version_of

_MAX_SEGMENT_BYTES = 512 << 20  # the collector starts a new segment at 16 MiB
_RANGE_KINDS = ("push", "start", "mark", "operator")
_FRAME_KINDS = (None, "layer", "backward", "range", "collective")
_IDS_FOR_EACH_FRAME = 256
_MAY_BE_OPEN = ("calls", "ranges", "windows")
# The collector writes these more than once, in case a chunk is damaged.
_KEYS_OF_REPEATED = {"windows": "start_ns", "devices": "device"}


def read_segment(log: Path) -> Segment:
    """Raises OSError, or ValueError for a log that cannot be understood."""
    size = log.lstat().st_size
    if size > _MAX_SEGMENT_BYTES or (log.exists() and not is_plain_file(log)):
        raise ValueError("it is not a log segment")
    return Segment(log.read_bytes())


def convert_segment(
    connection: Connection,
    segment: Segment,
    folder: Path,
    *,
    is_ours: bool,
    skipped_chunks: int = 0,
    code_folder: Path | None = None,
) -> Part:
    """Raises OSError, or ValueError for a log that cannot be understood.

    `is_ours` allows reading the binaries that the log names. That is safe only for a log that we
    have just recorded ourselves. Of the first `skipped_chunks`, only what later events need is kept.
    `code_folder` has the modules that PC samples refer to.
    """
    chunks = segment.chunks
    try:
        state = process_state(segment)
        if is_ours and (cupti := state.notes.get("cupti_path")):
            # Only the files around a CUPTI tell its exact release, and only this machine has them.
            state.notes["cupti_release"] = dotted(version_of(Path(cupti)))
        if skipped := segment.records("status", chunks[:skipped_chunks]):
            state = replace(state, kept_from_ns=int(numbers(skipped, "time_ns")[-1]))
        index = PartIndex(
            files=[],
            process=state,
            damaged_chunks=segment.lost_chunks,
            first_chunk=chunks[0].sequence if chunks else None,
            last_chunk=chunks[-1].sequence if chunks else None,
        )
        return write_part(
            connection,
            folder,
            _tables(segment, is_ours, chunks[skipped_chunks:], code_folder),
            index,
        )
    except (KeyError, duckdb.DataError, duckdb.ProgrammingError) as error:
        raise ValueError(f"its records are not valid: {error}") from None


def process_state(segment: Segment) -> ProcessState:
    header = segment.header
    last = segment.chunks_with("status")[-1:]
    status, notes, counts = (
        records_of(segment.records(name, last)) for name in ("status", "notes", "counters")
    )
    return ProcessState(
        host=header.host,
        pid=header.pid,
        parent_pid=header.parent_pid,
        rank=rank_from(header.variables),
        command=header.command,
        variables=header.variables,
        invocation=header.launcher,
        start_ns=header.start_ns - header.origin_ns,
        end_ns=status[-1]["time_ns"] if status else None,
        ended=bool(status and status[-1]["ended"]),
        notes={str(note["name"]): str(note["value"]) for note in notes},
        counts={str(count["name"]): int(count["value"] or 0) for count in counts},
    )


def _tables(
    segment: Segment, is_ours: bool, recent: list[Chunk], code_folder: Path | None
) -> Iterator[Rows]:
    last = segment.chunks_with("status")[-1:]
    for table, translate in _TRANSLATIONS.items():
        if not (records := segment.records(table, None if table in LASTING else recent)):
            continue
        if table in _MAY_BE_OPEN:
            # Every chunk repeats what was open at its time. Only the last such list still holds.
            records = take(records, ~_is_open(records))
            if latest := segment.records(table, last):
                still_open = _is_open(latest)
                if table == "windows":  # a backup may have survived the chunk that closed one
                    still_open &= ~np.isin(_keys(latest, "start_ns"), _keys(records, "start_ns"))
                yield Rows(table, translate(take(latest, still_open)), unfinished=True)
        if key := _KEYS_OF_REPEATED.get(table):
            records = _without_repeats(records, key)
        stored_in = "copies" if table == "migrations" else table
        yield Rows(stored_in, translate(with_kinds_named(table, records)))
    if readings := segment.records("readings", recent):
        is_sample = np.ma.getmaskarray(numbers(readings, "correlation"))
        yield Rows("metrics", take(readings, ~is_sample))
        yield Rows("samples", take(readings, is_sample))
    if pc_samples := segment.records("pc_samples", recent):
        from gputime.recording.kernel_code import kernel_lines

        yield Rows("kernel_lines", kernel_lines(pc_samples, code_folder, segment.header.pid))
    if frames := segment.records("frames"):
        frames = _without_repeats(frames, "stack")
        if "frame_kind" in frames:
            kinds = Texts.from_enum(numbers(frames, "frame_kind"), _FRAME_KINDS)
            frames = {name: each for name, each in frames.items() if name != "frame_kind"}
            frames["kind"] = kinds
        yield Rows("frames", with_source_lines(frames) if is_ours else frames)
    if generated := segment.records("generated_lines"):
        yield Rows("generated_lines", model_lines(generated, may_read_sources=is_ours))
    yield from _labels(segment)
    yield from _samples(segment, is_ours)


def _samples(segment: Segment, is_ours: bool) -> Iterator[Rows]:
    if runs := segment.records("sample_runs"):
        states = Texts.from_enum(numbers(runs, "status"), THREAD_STATES)
        yield Rows("sample_runs", {**runs, "state": states, "stack": _spaced(runs, "stack")})
    if frames := segment.records("sampled_frames"):
        frames = {name: each for name, each in frames.items() if name != "unused"}
        frames |= {name: _spaced(frames, name) for name in ("stack", "parent")}
        yield Rows(
            "sampled_frames", with_source_lines(frames, "sampled_frames") if is_ours else frames
        )
    yield Rows("sampled_processes", segment.records("sampled_processes"))


def _spaced(records: Columns, column: str) -> Numbers:
    """The sampler numbers its stacks in turn. Inlined functions need the ids in between."""
    return np.ma.asarray(numbers(records, column) * _IDS_FOR_EACH_FRAME)


def _is_open(records: Columns) -> Numbers:
    return np.ma.getmaskarray(numbers(records, "end_ns"))


def _keys(records: Columns, column: str) -> Numbers:
    return np.asarray(np.ma.filled(numbers(records, column), -LARGEST))


def _without_repeats(records: Columns, key: str) -> Columns:
    _, first_rows = np.unique(_keys(records, key), return_index=True)
    return take(records, np.sort(first_rows))


def _with_demangled_name(records: Columns) -> Columns:
    return {**records, "name": texts(records, "symbol").map(demangle)}


def _copies(records: Columns) -> Columns:
    return {**records, "batch_size": records["copy_count"]}


def _ranges(records: Columns) -> Columns:
    kinds, names = numbers(records, "range_kind"), texts(records, "name")
    ranges = {**records, "kind": Texts.from_enum(kinds, _RANGE_KINDS)}
    if (is_operator := np.asarray(kinds == _RANGE_KINDS.index("operator"))).any():
        # An operator's text is its name and its inputs, with a tab between them.
        parts = [(text or "").partition("\t") for text in names.values]
        codes = names.codes + is_operator * len(parts)
        ranges["name"] = Texts(codes, [*names.values, *(each[0] for each in parts)])
        ranges["inputs"] = Texts(codes, [*[None] * len(parts), *(each[2] for each in parts)])
    return ranges


_TRANSLATIONS: dict[str, Callable[[Columns], Columns]] = {
    "kernels": _with_demangled_name,
    "copies": _copies,
    "migrations": dict,
    "memsets": dict,
    "page_faults": dict,
    "memory_events": dict,
    "tensor_events": dict,
    "collective_calls": dict,
    "openacc": dict,
    "calls": dict,
    "ranges": _ranges,
    "failed_launches": _with_demangled_name,
    "overheads": dict,
    "windows": dict,
    "devices": dict,
    "submodules": dict,
    "green_contexts": dict,
}


def _labels(segment: Segment) -> Iterator[Rows]:
    if not (labels := segment.records("labels")):
        return
    kinds = np.array([label["kind"] or "" for label in records_of(labels)])

    def rows(table: str, key: str, columns: dict[str, str]) -> Rows:
        chosen = np.isin(kinds, list(columns.values()))
        names = texts(labels, "name")[chosen]
        named: dict[str, Column] = {
            column: Texts(np.where(kinds[chosen] == kind, names.codes, 0), names.values)
            for column, kind in columns.items()
        }
        return Rows(
            table, {key: labels["id"][chosen], "named_ns": labels["start_ns"][chosen]} | named
        )

    yield rows("threads", "thread", {"name": "thread", "system_name": "os_thread"})
    yield rows("streams", "stream", {"name": "stream"})
    yield rows("devices", "device", {"label": "device"})
