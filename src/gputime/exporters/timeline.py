"""A profile as slices on tracks, which is what trace viewers take."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gputime.analyses.memory import USE_OVER_TIME
from gputime.analyses.openacc import event_place
from gputime.analyses.source_lines import SourceMap
from gputime.analyses.untimed import kernels_to_draw
from gputime.profile.profile import Profile
from gputime.units import file_name


@dataclass(frozen=True)
class Lane:
    """A row on which slices nest. A stream or thread gets further lanes where they would not."""

    number: int  # unique within the profile
    process: int
    name: str
    thread: int | None
    device: int | None
    is_extra: bool
    open_ends: list[int] = field(default_factory=list, compare=False)


class Slice(NamedTuple):
    lane: Lane
    kind: str  # of GPU work or range, or "call"
    name: str
    start_ns: int
    end_ns: int
    details: dict[str, Any]
    flows_out: list[int]
    flow_in: int | None


class Point(NamedTuple):
    """A value that holds until the next of its name."""

    process: int
    device: int | None
    name: str
    time_ns: int
    value: float


_EVENTS = """
    WITH work AS (
        SELECT 'kernel' AS kind, name, start_ns, end_ns, device, stream, correlation, context, graph,
               CASE WHEN grid_x IS NOT NULL THEN [grid_x, grid_y, grid_z] END AS grid,
               CASE WHEN block_x IS NOT NULL THEN [block_x, block_y, block_z] END AS block,
               registers, static_shared_bytes + coalesce(dynamic_shared_bytes, 0) AS shared_bytes,
               if(distorted, true, NULL) AS replayed
        FROM {kernels}
        UNION ALL BY NAME
        SELECT 'copy' AS kind, name, start_ns, end_ns, device, stream, correlation, context, graph,
               bytes, direction, source_memory, destination_memory, cause, address
        FROM copies
        UNION ALL BY NAME
        SELECT kind, name, start_ns, end_ns, device, stream, correlation, graph, bytes
        FROM gpu_work WHERE kind IN ('memset', 'graph')
        UNION ALL BY NAME
        SELECT 'fault' AS kind, name, start_ns, end_ns, device, address, faults, access, bytes FROM page_faults
    ), launches AS (
        SELECT correlation, min(start_ns) AS launched_ns FROM calls WHERE NOT nested GROUP BY ALL
    ), linked AS (
        SELECT work.*, CASE WHEN launched_ns <= start_ns THEN row_number() OVER () END AS flow_in
        FROM work LEFT JOIN launches USING (correlation)
    ), flows AS MATERIALIZED (FROM linked)
    FROM (
        FROM flows
        UNION ALL BY NAME
        SELECT 'call' AS kind, name, start_ns, end_ns, thread, correlation, error,
               CASE WHEN NOT nested THEN flows_out END AS flows_out
        FROM calls LEFT JOIN (
            SELECT correlation, list(flow_in) AS flows_out FROM flows WHERE flow_in IS NOT NULL GROUP BY ALL
        ) USING (correlation)
        UNION ALL BY NAME
        SELECT kind, name, start_ns, end_ns, thread, domain FROM ranges
        UNION ALL BY NAME
        SELECT 'openacc' AS kind, name, start_ns, end_ns, thread, file, line, function, stack, subject, bytes
        FROM openacc WHERE name NOT NULL
        UNION ALL BY NAME
        SELECT 'window' AS kind, 'Recording window' AS name, coalesce(start_ns, {first_ns}) AS start_ns, end_ns
        FROM windows
    )
    WHERE start_ns IS NOT NULL
    ORDER BY start_ns, end_ns DESC NULLS FIRST, kind = 'call'
"""
_GPU_KINDS = ("kernel", "copy", "memset", "graph")
_FLOW_BITS = 40


def slices(profile: Profile) -> Iterator[Slice]:
    """By process, and then by start. What never ended lasts until its process's last moment."""
    lanes = _Lanes()
    shift_ns = _shift_ns(profile)
    sources = SourceMap(profile)
    for number, process in profile.each_process():
        names = {key[1:]: name for key, name in track_names(process).items()}
        state = process.only_process.state
        first_ns, last_ns = state.start_ns or 0, state.end_ns or 0
        first_flow = (number + 1) << _FLOW_BITS
        result = process.stream(_EVENTS.format(kernels=kernels_to_draw(process), first_ns=first_ns))
        for row in result.rows:
            event = {
                key: value
                for key, value in zip(result.columns, row, strict=True)
                if value is not None
            }
            kind, name, start_ns = event.pop("kind"), event.pop("name"), event.pop("start_ns")
            end_ns = event.pop("end_ns", max(start_ns, last_ns)) + shift_ns
            start_ns += shift_ns
            if kind == "openacc":
                name = _with_place(name, event, sources, number)
            on_gpu = kind in _GPU_KINDS or kind == "fault"
            if kind == "fault":
                track: _Track = (number, f"{name}s", event.get("device"), None)
            elif kind == "window":
                track = (number, "recording windows", None, None)
            elif "cause" in event:
                track = (number, "migrations", event.get("device", 0), None)
            elif on_gpu:
                track = (number, "stream", event.get("device", 0), event.get("stream"))
            else:
                track = (number, "thread", None, event.pop("thread", None))
            lane = lanes.fit(track, start_ns, end_ns, names, may_nest=not on_gpu)
            flows_out = [first_flow + each for each in event.pop("flows_out", ())]
            flow_in = first_flow + event.pop("flow_in") if "flow_in" in event else None
            yield Slice(lane, kind, name, start_ns, end_ns, event, flows_out, flow_in)


def points(profile: Profile) -> Iterator[Point]:
    shift_ns = _shift_ns(profile)
    for number, process in profile.each_process():
        if process.has("allocations"):
            for space, gpu, time_ns, size in process.stream(
                f"FROM ({USE_OVER_TIME}) ORDER BY time_ns"
            ).rows:
                yield Point(number, gpu, f"{space} memory (bytes)", time_ns + shift_ns, size)
        if process.has("samples"):
            samples = f"""SELECT device, concat(name, ' (' || unit || ')'), start_ns + {shift_ns}, value FROM samples
                          WHERE value NOT NULL AND start_ns NOT NULL ORDER BY start_ns"""
            yield from (Point(number, *row) for row in process.stream(samples).rows)


def _shift_ns(profile: Profile) -> int:
    """Viewers take no negative times."""
    return -min([0, *(each.state.start_ns or 0 for each in profile.processes.values())])


def _with_place(name: str, event: dict[str, Any], sources: SourceMap, process: int) -> str:
    place = event_place(
        sources, process, *(event.pop(key, None) for key in ("file", "line", "function", "stack"))
    )
    return f"acc_{name}@{place}" if place else f"acc_{name}"


def process_title(profile: Profile, number: int) -> str:
    process = profile.processes[number]
    program = file_name(process.state.command[0]) if process.state.command else ""
    return f"{program} ({process.label})" if program else process.label


_Track = tuple[int, str, int | None, int | None]  # process, stream or thread, device, id


class _Lanes:
    def __init__(self) -> None:
        self._by_track: dict[_Track, list[Lane]] = {}
        self._count = 0

    def fit(
        self,
        track: _Track,
        start_ns: int,
        end_ns: int,
        names: dict[tuple[str, int], str],
        may_nest: bool,
    ) -> Lane:
        lanes = self._by_track.setdefault(track, [])
        for lane in lanes:
            ends = lane.open_ends
            while ends and ends[-1] <= start_ns:
                ends.pop()
            if not ends or (may_nest and end_ns <= ends[-1]):
                ends.append(end_ns)
                return lane
        process, kind, device, id = track
        name = f"{kind} {id}" if id is not None else kind
        if id is not None and (kind, id) in names:
            name += f" ({names[kind, id]})"
        self._count += 1
        thread = id if kind == "thread" else None
        lanes.append(Lane(self._count, process, name, thread, device, bool(lanes), [end_ns]))
        return lanes[-1]


def track_names(profile: Profile) -> dict[tuple[int, str, int], str]:
    rows = profile.rows(
        """
        SELECT process, 'thread', thread, coalesce(name, system_name) FROM threads
        UNION ALL SELECT process, 'stream', stream, name FROM streams
        """
    )
    return {(process, kind, id): name for process, kind, id, name in rows if name}
