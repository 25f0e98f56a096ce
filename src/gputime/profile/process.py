"""One process of a profile, put together from its parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gputime.profile.metadata import ProcessState
from gputime.profile.parts import Part
from gputime.profile.schema import STORED_TABLES
from gputime.units import counted


@dataclass(frozen=True)
class TableFile:
    path: Path
    rows: int
    columns: tuple[str, ...]
    crc32: int
    segment: int
    unfinished: bool


@dataclass(frozen=True)
class Process:
    state: ProcessState
    files: Mapping[str, Sequence[TableFile]]
    damage: Sequence[str]
    write_errors: Sequence[int] = ()
    was_running: bool = False  # when it was read
    folder: Path | None = None
    last_segment: int = -1

    @property
    def label(self) -> str:
        if self.state.rank is not None:
            return f"rank {self.state.rank}"
        return "a process" if self.state.pid is None else f"pid {self.state.pid}"

    def row_count(self, table: str) -> int:
        return sum(file.rows for file in self.files.get(table, ()))


def assemble_process(
    parts: Sequence[Part],
    damage: Sequence[str],
    write_errors: Sequence[int] = (),
    *,
    verify: bool = True,
) -> Process:
    """Joins the parts. A file that fails its checksum is left out, and named as damage."""
    damage = list(damage)
    with_state = [part for part in parts if part.index.process.end_ns is not None]
    newest = (with_state or parts)[-1] if parts else None

    files: dict[str, list[TableFile]] = {}
    for part in parts:
        for file in part.index.files:
            if file.table not in STORED_TABLES or (file.unfinished and part is not newest):
                continue
            if not verify or part.is_intact(file):
                entry = TableFile(
                    part.path(file),
                    file.rows,
                    tuple(file.columns),
                    file.crc32,
                    part.segment,
                    file.unfinished,
                )
                files.setdefault(file.table, []).append(entry)
            else:
                name = f"{part.folder.name}/{file.name}"
                damage.append(f"{name} ({counted(file.rows, 'row')})")

    state = newest.index.process if newest else ProcessState()
    if cuts := [ns for part in parts if (ns := part.index.process.kept_from_ns) is not None]:
        state = replace(state, kept_from_ns=max(cuts))
    if lost := _lost_chunks(parts):
        damage.append(f"{counted(lost, 'chunk')} of a log")
    return Process(
        state, files, damage, write_errors, last_segment=parts[-1].segment if parts else -1
    )


def _lost_chunks(parts: Sequence[Part]) -> int:
    lost, expected = 0, 0
    for part in parts:
        index = part.index
        lost += index.damaged_chunks
        if index.first_chunk is not None and index.last_chunk is not None:
            lost += max(0, index.first_chunk - expected)
            expected = index.last_chunk + 1
    return lost
