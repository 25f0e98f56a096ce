"""A profile as trace viewers take it: slices of time on lanes, and series of points.

Both come in batches of columns. What many slices have in common is one `Label`, so that a writer
encodes it once and fills in only the numbers of each slice.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gputime.analyses.host.hot_spots import function_name
from gputime.analyses.memory.allocations import USE_OVER_TIME
from gputime.analyses.totals.openacc import event_place
from gputime.exporters.batches import (
    RowGroups,
    as_texts,
    batch_queries,
    batches,
    group_rows,
    temporary_table,
)
from gputime.exporters.lanes import Lane, ProcessLanes, Track
from gputime.exporters.timeline_sql import DETAILS, VARYING_DETAILS, SliceQueries
from gputime.model.host_samples import sampled_process
from gputime.model.source_lines import SourceMap
from gputime.model.stack_paths import place_of
from gputime.profile.columns import Numbers
from gputime.profile.derived import UNNAMED
from gputime.profile.profile import Profile
from gputime.units import file_name

_STREAM_KINDS = ("kernel", "copy", "memset", "graph")
_FLOW_BITS = 40  # the bits above these hold the process, which makes a flow's id unique


class Label(NamedTuple):
    kind: str  # of GPU work or range, or "call"
    name: str
    details: dict[str, Any]  # those in VARYING_DETAILS have their values in `Slices.varying`


@dataclass(frozen=True)
class Slices:
    """Slices of one process, in order of their start. A flow is an arrow from a call to its work."""

    groups: RowGroups  # of the slices that have the same label and lane
    labels: list[Label]  # for each group
    lanes: list[Lane]  # for each group
    starts: Numbers
    ends: Numbers
    varying: Mapping[str, Numbers]
    flow_in: Numbers  # 0 for none
    first_flow_out: Numbers  # the flows of one call have consecutive ids
    flow_out_counts: Numbers


class Series(NamedTuple):
    process: int
    device: int | None
    name: str


@dataclass(frozen=True)
class Points:
    """Points in order of time. Each value holds until the next point of its series."""

    groups: RowGroups  # of the points in the same series
    series: list[Series]  # for each group
    times: Numbers
    values: Numbers


def slices(profile: Profile) -> Iterator[Slices]:
    """Yields each process's slices. An event that never ended lasts until the end of its process."""
    sources, shift_ns = SourceMap(profile), _shift_ns(profile)
    lane_count = 0
    for number, process in profile.each_process():
        queries = SliceQueries(process)
        if queries.is_empty:
            continue
        names: dict[tuple[str, int | None], str] = {
            key[1:]: name for key, name in track_names(process).items()
        }
        lanes = ProcessLanes(number, lane_count + 1, names)
        with (
            temporary_table(process, queries.labels()) as labels,
            temporary_table(process, queries.slices(labels, shift_ns)) as table,
        ):
            for batch in batch_queries(process, table):
                described = {
                    id: _describe(kind, name, details, sources, process)
                    for id, kind, name, *details in process.rows(
                        f"""SELECT label, kind, name, {", ".join(DETAILS)} FROM {labels}
                            WHERE label IN (SELECT label {batch})"""
                    )
                }
                yield _on_lanes(process.arrays(batch), described, lanes, number)
        lane_count += len(lanes.all)


def _describe(
    kind: str, name: str, values: list[Any], sources: SourceMap, profile: Profile
) -> tuple[Label, Track]:
    details = {key: value for key, value in zip(DETAILS, values, strict=True) if value is not None}
    (process,) = profile.processes
    if kind == "sample":
        return _describe_sample(details, profile, process)
    if kind == "openacc":
        where = (details.pop(key, None) for key in ("file", "line", "function", "stack"))
        place = event_place(sources, process, *where)
        name = f"acc_{name}@{place}" if place else f"acc_{name}"
    if kind == "fault":
        track = Track(f"{name}s", details.get("device"), None, may_nest=False)
    elif kind == "window":
        track = Track("recording windows", None, None, may_nest=True)
    elif "cause" in details:
        track = Track("migrations", details.get("device", 0), None, may_nest=False)
    elif kind in _STREAM_KINDS:
        track = Track("stream", details.get("device", 0), details.get("stream"), may_nest=False)
    else:
        track = Track("thread", None, details.pop("thread", None), may_nest=True)
    return Label(kind, name, details), track


def _describe_sample(
    details: dict[str, Any], profile: Profile, process: int
) -> tuple[Label, Track]:
    sampled = sampled_process(profile, process)
    path = sampled.stacks.path(details.get("stack")) if sampled else []
    stack = " > ".join(f"{function_name(each)} {place_of(each)}" for each in path)
    label = Label(
        "sample",
        function_name(path[-1]) if path else UNNAMED,
        {"state": details.get("state"), "stack": stack},
    )
    return label, Track("samples of thread", None, details.get("thread"), may_nest=False)


def _on_lanes(
    columns: Mapping[str, Numbers],
    described: Mapping[int, tuple[Label, Track]],
    lanes: ProcessLanes,
    process: int,
) -> Slices:
    ids, starts, ends = columns["label"], columns["start_ns"], columns["end_ns"]
    by_label = group_rows(ids)
    tracks: dict[Track, int] = {}
    track_of_label = [
        tracks.setdefault(described[id][1], len(tracks)) for id in ids[by_label.first_rows].tolist()
    ]
    lane_of = lanes.place(list(tracks), np.array(track_of_label)[by_label.numbers], starts, ends)
    groups = group_rows(by_label.numbers, lane_of)
    flow_base = (process + 1) << _FLOW_BITS
    flows, counts = flow_base + columns["flow"], columns["flow_out_count"]
    return Slices(
        groups=groups,
        labels=[described[id][0] for id in ids[groups.first_rows].tolist()],
        lanes=[lanes.all[index] for index in lane_of[groups.first_rows].tolist()],
        starts=starts,
        ends=ends,
        varying={name: columns[name] for name in VARYING_DETAILS},
        flow_in=np.where((flows > flow_base) & (counts == 0), flows, 0),
        first_flow_out=flows,
        flow_out_counts=counts,
    )


_POINTS = {
    "allocations": f"""SELECT gpu AS device, space || ' memory (bytes)' AS name, time_ns, bytes::BIGINT AS value
                       FROM ({USE_OVER_TIME}) ORDER BY time_ns""",
    "samples": """SELECT device, concat(name, ' (' || unit || ')') AS name, start_ns AS time_ns, value
                  FROM samples WHERE value NOT NULL AND start_ns NOT NULL ORDER BY start_ns""",
}


def points(profile: Profile) -> Iterator[Points]:
    """Yields each process's memory in use, and then its sampled counters."""
    shift_ns = _shift_ns(profile)
    for number, process in profile.each_process():
        for table in filter(process.has, _POINTS):
            for columns in batches(process, _POINTS[table]):
                devices, names = np.ma.asarray(columns["device"]), as_texts(columns["name"])
                groups = group_rows(names.codes, devices.filled(0), np.ma.getmaskarray(devices))
                firsts = groups.first_rows
                series = [
                    Series(number, device, names.values[code] or "")
                    for device, code in zip(
                        devices[firsts].tolist(), names.codes[firsts], strict=True
                    )
                ]
                yield Points(groups, series, columns["time_ns"] + shift_ns, columns["value"])


def _shift_ns(profile: Profile) -> int:
    """Returns what must be added to every time, because trace viewers reject negative times."""
    return -min([0, *(each.state.start_ns or 0 for each in profile.processes.values())])


def process_title(profile: Profile, number: int) -> str:
    process = profile.processes[number]
    program = file_name(process.state.command[0]) if process.state.command else ""
    return f"{program} ({process.label})" if program else process.label


def track_names(profile: Profile) -> dict[tuple[int, str, int], str]:
    """Returns the names of threads and streams, by process, "thread" or "stream", and id."""
    rows = profile.rows(
        """
        SELECT process, 'thread', thread, coalesce(name, system_name) FROM threads
        UNION ALL SELECT process, 'stream', stream, name FROM streams
        """
    )
    return {(process, kind, id): name for process, kind, id, name in rows if name}
