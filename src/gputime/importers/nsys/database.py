"""Reads the SQLite exports of Nsight Systems 2020 and later. Any table may be missing."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from gputime.cuda.calls import plain_name
from gputime.cuda.ids import COPY_DIRECTIONS, MEMORY_KINDS
from gputime.importers.nsys.session import ID_MASK, Session
from gputime.importers.shared import cupti_columns as cupti
from gputime.importers.shared.cupti_columns import PREFIX
from gputime.importers.shared.sink import Sink
from gputime.importers.shared.sqlite_source import SqliteSource
from gputime.profile.columns import Column, Columns, Numbers, Texts, take
from gputime.profile.cupti_enums import migration_causes, with_kinds_named
from gputime.symbols.demangle import demangle

_MEMORY_KINDS = MEMORY_KINDS[1:]  # nsys has no "unknown", so its 0 is pageable
_DIRECTIONS = (*COPY_DIRECTIONS, "HtoD", "DtoH", "DtoD")
_FIRST_MIGRATION = len(COPY_DIRECTIONS)
_OWNER = {"owner": "globalPid"}
_OVERHEADS = {
    "JIT compilation": "jit|compil",
    "module loading": "loading",
    "launch queue full": "command buffer full",
}
_HELD_BACK = 1000


def is_nsys_database(source: SqliteSource) -> bool:
    return bool(source.tables & {"StringIds", "EXPORT_META_DATA", "META_DATA_EXPORT"})


def import_nsys_database(source: SqliteSource, sink: Sink) -> None:
    session = Session(source, sink)
    names = {"name_id": "demangledName", "symbol_id": "mangledName"}
    if "demangledName" not in source.columns(PREFIX + "KERNEL"):
        names["name_id"] = "shortName"
    for rows in _gpu_batches(source, "KERNEL", cupti.KERNEL | names, "name_id"):
        symbols = {"symbol": session.texts(rows["symbol_id"])} if "symbol_id" in rows else {}
        session.add(
            "kernels", {**rows, **symbols, "name": session.texts(rows["name_id"]).map(demangle)}
        )
    migration = {"cause_kind": "migrationCause", "address": "virtualAddress"}
    for rows in _gpu_batches(source, "MEMCPY", cupti.COPY | migration, "copy_kind"):
        session.add("copies", _copies(rows))
    for rows in _gpu_batches(source, "MEMSET", cupti.MEMSET | {"memory_kind": "memKind"}):
        session.add("memsets", {**rows, **cupti.memories(rows, _MEMORY_KINDS)})
    for rows in _gpu_batches(source, "GRAPH_TRACE", cupti.GPU_WORK):
        session.add("graphs", rows)
        sink.note(
            "whole_graphs",
            "nsys traced each graph as a whole, so the kernels inside graphs are not shown.",
            "Record with `--cuda-graph-trace=node`.",
        )
    _read_memory(source, session)
    _read_openacc(source, session)
    _read_calls(source, session, sink)
    _read_overheads(source, session)
    session.read_ranges()
    session.read_collectives()
    session.finish()


def _gpu_batches(
    source: SqliteSource, table: str, columns: Mapping[str, str], *required: str
) -> Iterator[dict[str, Numbers]]:
    return cupti.complete_batches(source, PREFIX + table, {**columns, **_OWNER}, required)


def _host_batches(
    source: SqliteSource, table: str, columns: Mapping[str, str]
) -> Iterator[dict[str, Numbers]]:
    wanted = {**columns, "owner": "globalTid", "name_id": "nameId"}
    for rows in cupti.complete_batches(source, table, wanted, ("owner", "name_id")):
        yield rows | {"thread": rows["owner"] & ID_MASK}


def _copies(rows: dict[str, Numbers]) -> Columns:
    migrated = np.ma.filled(rows["copy_kind"] >= _FIRST_MIGRATION, False)
    causes = migration_causes(rows)
    texts: dict[str, Column] = {
        "direction": Texts.from_enum(rows["copy_kind"], _DIRECTIONS),
        "cause": Texts(np.where(migrated, causes.codes + 1, 0), [None, *causes.values]),
    }
    if "stream" in rows:
        texts["stream"] = np.ma.masked_where(migrated, rows["stream"])
    return {**rows, **texts, **cupti.memories(rows, _MEMORY_KINDS)}


def _read_memory(source: SqliteSource, session: Session) -> None:
    def batches(
        table: str, columns: Mapping[str, str], *required: str
    ) -> Iterator[dict[str, Numbers]]:
        wanted = {"start_ns": "start", "address": "address", **columns, **_OWNER}
        return cupti.complete_batches(source, table, wanted, required)

    event = cupti.MEMORY_EVENT | {"memory_kind": "memKind", "pool_bytes": "localMemoryPoolSize"}
    kinds = ("operation_kind", "memory_kind")
    for rows in batches("CUDA_GPU_MEMORY_USAGE_EVENTS", event, *kinds):
        rows |= {kind: rows[kind] + 1 for kind in kinds}  # nsys has no "unknown" before them
        session.add("memory_events", with_kinds_named("memory_events", rows))
    on_gpu = {
        "end_ns": "end",
        "device": "deviceId",
        "faults": "numberOfPageFaults",
        "access_kind": "faultAccessType",
    }
    for side, columns in (("CPU", {}), ("GPU", on_gpu)):
        for rows in batches(f"CUDA_UM_{side}_PAGE_FAULT_EVENTS", columns):
            ones = np.ones(len(rows["start_ns"]), np.int64)
            name = Texts(ones - 1, [f"{side} page fault"])
            session.add(
                "page_faults",
                with_kinds_named(
                    "page_faults",
                    {"faults": ones, "on_cpu": ones * (side == "CPU"), **rows, "name": name},
                ),
            )


def _read_openacc(source: SqliteSource, session: Session) -> None:
    for table in cupti.OPENACC_TABLES:
        for rows in _host_batches(source, PREFIX + table, cupti.OPENACC):
            session.add("openacc", cupti.openacc_events(rows, session.texts))


def _read_calls(source: SqliteSource, session: Session, sink: Sink) -> None:
    def add(rows: Mapping[str, Numbers]) -> None:
        session.add("calls", {**rows, "name": session.texts(rows["name_id"]).map(plain_name)})

    held: dict[str, Numbers] = {}
    for rows in _host_batches(source, PREFIX + "RUNTIME", cupti.CALL):
        if held:
            rows = {name: np.ma.concatenate([held[name], column]) for name, column in rows.items()}
            held = {}
        traced = [name for name in session.texts(np.unique(rows["name_id"])).values if name]
        if "correlation" in rows and {plain_name(each) for each in traced if "_v" in each} & set(
            traced
        ):
            rows = _without_doubles(rows, session, sink)
            # The duplicate of one of the last rows may be in the next batch.
            held = {name: column[-_HELD_BACK:] for name, column in rows.items()}
            rows = {name: column[:-_HELD_BACK] for name, column in rows.items()}
        add(rows)
    if held:
        add(held)


def _without_doubles(rows: dict[str, Numbers], session: Session, sink: Sink) -> dict[str, Numbers]:
    """Drops the second, enclosing row that some nsys releases store for a call with a backtrace."""
    names = session.texts(rows["name_id"]).map(plain_name)
    same_name = Texts.of(names.values).codes[names.codes]
    keys = [same_name, *(np.ma.filled(rows[name], 0) for name in ("correlation", "owner"))]
    order = np.lexsort([np.ma.filled(rows["start_ns"], 0), *keys])
    is_outer = np.logical_and.reduce([key[order][:-1] == key[order][1:] for key in keys])
    is_outer &= (keys[1][order][:-1] != 0) & (names.codes[order][:-1] != names.codes[order][1:])
    sink.counts["doubled_calls"] += int(is_outer.sum())
    return {name: np.delete(column, order[:-1][is_outer]) for name, column in rows.items()}


def _read_overheads(source: SqliteSource, session: Session) -> None:
    def ours(name: str) -> str | None:
        return next(
            (key for key, words in _OVERHEADS.items() if re.search(words, name.lower())), None
        )

    for rows in _host_batches(source, PREFIX + "OVERHEAD", cupti.TIMES):
        names = session.texts(rows["name_id"]).map(ours)
        session.add("overheads", take({**rows, "name": names}, ~names.is_null()))
