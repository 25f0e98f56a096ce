"""Finds the collective in which a running or killed job is stuck, and who keeps it from ending."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gputime.analyses.host.last_stacks import last_stacks
from gputime.analyses.sweep.summary import ProcessSummary
from gputime.frameworks.whose_code import is_library_file
from gputime.model.collectives import COLLECTIVES_SQL

_STUCK_NS = 2_000_000_000  # with no GPU work ending, after the call
_CALLS_KEPT = 16


class Call(NamedTuple):
    name: str
    bytes: int | None
    place: str | None


class Position(NamedTuple):
    """How far one rank has got in one communicator."""

    size: int | None
    called: int  # the number of its last call, or -1
    stuck_at: int | None
    calls: dict[int, Call]  # the last few, up to that one


class Standing(NamedTuple):
    rank: int
    has_ended: bool
    place: str | None  # of its main thread
    waits_in: str | None  # the first operation that it is stuck in
    positions: dict[int, Position]


@dataclass(frozen=True)
class Entered:
    ranks: list[int]
    name: str
    bytes: int | None
    place: str | None


@dataclass(frozen=True)
class Absent:
    ranks: list[int]
    has_ended: bool
    waits_in: str | None
    place: str | None


@dataclass(frozen=True)
class Hang:
    communicator: int
    sequence: int
    size: int | None
    entered: list[Entered]  # more than one if the ranks disagree on the operation or its size
    absent: list[Absent]
    unrecorded: int  # ranks of the communicator that are not in the profile


class _Row(NamedTuple):
    communicator: int
    sequence: int | None
    name: str
    bytes: int | None
    launch_stack: int | None
    called_ns: int
    is_stuck: bool


def standing_of(process: ProcessSummary, rank: int) -> Standing | None:
    model, profile = process.model, process.model.profile
    if not (profile.invocations and profile.has("collective_calls")):
        return None
    positions = {
        communicator: Position(size, -1 if called is None else called, None, {})
        for communicator, size, called in profile.rows(
            "SELECT communicator, max(ranks), max(sequence) FROM collective_calls GROUP BY ALL"
        )
    }
    waits_in = None
    for row in _last_calls(process):
        is_captured = process.coverage.launches_run_nothing.clipped(
            row.called_ns, row.called_ns + 1
        )
        is_stuck = row.is_stuck and not len(is_captured)
        waits_in = waits_in or (row.name if is_stuck else None)
        if row.sequence is None:
            continue
        place = model.run.sources.place(model.number, row.launch_stack)
        position = positions[row.communicator]
        position.calls[row.sequence] = Call(row.name, row.bytes, str(place) if place else None)
        if is_stuck:
            positions[row.communicator] = position._replace(stuck_at=row.sequence)
    return Standing(rank, model.state.ended, _main_line(process), waits_in, positions)


def _last_calls(process: ProcessSummary) -> list[_Row]:
    """Returns each communicator's last few calls in order, up to the first that is stuck."""
    state = process.model.state
    patient_ns = (state.end_ns or 0) - _STUCK_NS
    is_quiet = max(process.landmarks.last_work_ns.values(), default=0) <= patient_ns
    rows = process.model.profile.rows(
        f"""
        WITH own AS (
            SELECT *, {is_quiet and not state.ended} AND end_ns IS NULL AND called_ns <= {patient_ns}
                      AND called_ns > coalesce(max(called_ns) FILTER (end_ns NOT NULL) OVER same, -1) AS is_stuck
            FROM ({COLLECTIVES_SQL}) WHERE called_ns NOT NULL WINDOW same AS (PARTITION BY communicator))
        SELECT {", ".join(_Row._fields)} FROM own WINDOW same AS (PARTITION BY communicator)
        QUALIFY called_ns <= coalesce(min(called_ns) FILTER (is_stuck) OVER same, called_ns)
            AND coalesce(sequence + {_CALLS_KEPT} > least(max(sequence) OVER same,
                                                          min(sequence) FILTER (is_stuck) OVER same), is_stuck)
        ORDER BY called_ns"""
    )
    return list(map(_Row._make, rows))


def _main_line(process: ProcessSummary) -> str | None:
    """Returns the innermost line of the user's in the main thread's last stack."""
    model = process.model
    stacks = [] if model.state.ended else last_stacks(model.run.profile, model.number)
    frames = stacks[0].frames if stacks else []
    return next((str(each) for each in reversed(frames) if not is_library_file(each.file)), None)


def find_hang(standings: Sequence[Standing]) -> Hang | None:
    """One hang soon stops every communicator.

    The first is the one whose absent ranks wait for nobody, and whose other ranks are missed elsewhere.
    """
    members = defaultdict(list)
    for standing in sorted(standings, key=lambda each: each.rank):
        for communicator in standing.positions:
            members[communicator].append(standing)
    found = (_hang_in(communicator, own) for communicator, own in sorted(members.items()))
    hangs = list(filter(None, found))
    awaited = {rank for hang in hangs for each in hang.absent for rank in each.ranks}
    return min(
        hangs,
        key=lambda hang: (
            len(hang.entered) == 1,
            all(each.waits_in for each in hang.absent),
            not hang.absent,
            not any(rank in awaited for each in hang.entered for rank in each.ranks),
            -sum(len(each.ranks) for each in hang.entered) / (hang.size or 1),
            hang.size or 0,
        ),
        default=None,
    )


def _hang_in(communicator: int, members: Sequence[Standing]) -> Hang | None:
    positions = [each.positions[communicator] for each in members]
    sequence = min((each.stuck_at for each in positions if each.stuck_at is not None), default=None)
    if sequence is None:
        return None
    entered: defaultdict[tuple[str, int | None], list[tuple[int, str | None]]] = defaultdict(list)
    absent = defaultdict(list)
    for standing, position in zip(members, positions, strict=True):
        if call := position.calls.get(sequence):
            entered[call.name, call.bytes].append((standing.rank, call.place))
        elif position.called < sequence:
            absent[standing.has_ended, standing.waits_in, standing.place].append(standing.rank)
    size = max((each.size for each in positions if each.size), default=None)
    return Hang(
        communicator,
        sequence,
        size,
        sorted(
            (Entered([rank for rank, _ in own], *what, own[0][1]) for what, own in entered.items()),
            key=lambda each: -len(each.ranks),
        ),
        sorted(
            (Absent(ranks, *where) for where, ranks in absent.items()),
            key=lambda each: bool(each.waits_in),
        ),
        max(0, (size or 0) - len(members)),
    )
