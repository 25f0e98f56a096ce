"""Defines torch.profiler's events, and turns lists of them into columns."""

import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Raw, Struct, field

from gputime.importers.shared.memory_kinds import NAMED_KINDS
from gputime.profile.columns import LARGEST, Column, Columns, Numbers, Texts, column_of
from gputime.symbols.demangle import demangle

_COPY = re.compile(r"Memcpy (\w+)(?: \((.+) -> (.+)\))?")
_WHOLE = re.compile(rb"(?:\d{1,15},|[0-3]\d{15},)*+")
_THREE_DECIMALS = re.compile(rb"(?:(?:\d{1,15}|[0-3]\d{15})\.\d{3},)*+")


class Arguments(Struct, frozen=True, gc=False):
    correlation: Any = None
    device: Any = None
    context: Any = None
    stream: Any = None
    bytes: Any = None
    grid: Any = None
    block: Any = None
    name: Any = None
    registers: Any = field(default=None, name="registers per thread")
    static_shared_bytes: Any = field(default=None, name="shared memory")
    graph: Any = field(default=None, name="graph id")
    sequence: Any = field(default=None, name="Sequence number")
    forward_thread: Any = field(default=None, name="Fwd thread id")
    collective: Any = field(default=None, name="Collective name")
    elements_in: Any = field(default=None, name="In msg nelems")
    elements_out: Any = field(default=None, name="Out msg nelems")
    dtype: Any = None
    group: Any = field(default=None, name="Process Group Name")
    group_ranks: Any = field(default=None, name="Process Group Ranks")
    group_size: Any = field(default=None, name="Group size")
    # Decoded once for each distinct text.
    shapes: Raw = field(default=Raw(), name="Input Dims")
    types: Raw = field(default=Raw(), name="Input type")
    values: Raw = field(default=Raw(), name="Concrete Inputs")
    # Only in our own exports.
    cause: Any = None
    domain: Any = None
    error: Any = None
    inputs: Any = None
    process: int = field(default=0, name="gputime process")
    thread: Any = field(default=None, name="gputime thread")


class Event(Struct, gc=False):
    ph: str = ""
    cat: str | None = None
    name: Any = None
    pid: int | float | str | None = None
    tid: int | float | str | None = None
    ts: Raw = Raw(b"null")  # as written, because 1712195495505582.988 does not fit a float
    dur: Raw = Raw(b"null")
    args: Arguments = Arguments()


def times(events: list[Event]) -> Columns:
    starts = _nanoseconds([event.ts for event in events])
    return {"start_ns": starts, "end_ns": starts + _nanoseconds([event.dur for event in events])}


def names(events: list[Event]) -> Texts:
    return Texts.of([event.name if type(event.name) is str else None for event in events])


def arguments(
    events: list[Event], numbers: Sequence[str] = (), texts: Sequence[str] = ()
) -> dict[str, Column]:
    """Returns a column for each named argument that at least one of the events has."""
    values = {name: list(map(attrgetter(f"args.{name}"), events)) for name in (*numbers, *texts)}
    return {
        name: column_of(each, name in texts)
        for name, each in values.items()
        if each.count(None) < len(each)
    }


def threads(events: list[Event]) -> Column:
    return _ids([event.args.thread or event.tid for event in events])


def gpu_work(events: list[Event]) -> dict[str, Column]:
    return arguments(events, ["correlation", "context", "bytes"]) | {
        "device": _ids(
            [event.pid if event.args.device is None else event.args.device for event in events]
        ),
        "stream": _ids(
            [event.tid if event.args.stream is None else event.args.stream for event in events]
        ),
        "graph": column_of([event.args.graph or None for event in events], is_text=False),
    }


def kernels(events: list[Event]) -> Columns:
    columns = gpu_work(events) | arguments(events, ["registers", "static_shared_bytes"])
    for part in ("grid", "block"):
        shapes = map(attrgetter(f"args.{part}"), events)
        whole = [each if type(each) is list and len(each) == 3 else (None,) * 3 for each in shapes]
        for axis, sizes in zip("xyz", zip(*whole, strict=True), strict=True):
            columns[f"{part}_{axis}"] = column_of(sizes, is_text=False)
    return columns | {"name": names(events).map(demangle)}


def copies(events: list[Event]) -> Columns:
    def part(name: str, place: int) -> str | None:
        return found[place] if (found := _COPY.match(name)) else None

    described = names(events)
    return (
        gpu_work(events)
        | arguments(events, texts=["cause"])
        | {
            "direction": described.map(lambda name: part(name, 1)),
            "source_memory": described.map(lambda name: _memory(part(name, 2))),
            "destination_memory": described.map(lambda name: _memory(part(name, 3))),
        }
    )


def number_in(value: object) -> int | None:
    """Returns the integer in an id, which old traces write as "5555" or "stream 7"."""
    if isinstance(value, str):
        found = re.search(r"-?[0-9]{1,18}$", value)
        return int(found[0]) if found else None
    return int(value) if isinstance(value, int | float) and abs(value) < LARGEST else None


def _ids(values: list[Any]) -> Column:
    return column_of(
        [each if type(each) is int else number_in(each) for each in values], is_text=False
    )


def _memory(side: str | None) -> str | None:
    kind = (side or "").lower().removesuffix(" static")
    return kind if kind in NAMED_KINDS else None


def _nanoseconds(microseconds: list[Raw]) -> Numbers:
    text = b",".join(microseconds) + b","
    if _WHOLE.fullmatch(text):
        return 1000 * np.fromstring(text[:-1], np.int64, sep=",")
    if _THREE_DECIMALS.fullmatch(text):
        return np.fromstring(text[:-1].replace(b".", b""), np.int64, sep=",")
    return np.ma.masked_equal([_exactly(bytes(each)) for each in microseconds], LARGEST)


def _exactly(microseconds: bytes) -> int:
    try:
        value = Decimal(microseconds.decode(errors="replace").strip('"'))
        return round(value * 1000) if value.copy_abs() < LARGEST // 1000 else LARGEST
    except InvalidOperation:
        return LARGEST
