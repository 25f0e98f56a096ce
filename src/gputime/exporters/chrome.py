"""Writes Chrome's trace JSON, with torch.profiler's names so that tools made for its traces read it.

Events that differ only in their numbers share a `%` template, and one `%` formats a whole batch.
"""

from itertools import chain
from typing import Any, BinaryIO

import msgspec
import numpy as np

from gputime.exporters.batches import repeat_rows
from gputime.exporters.lanes import Lane
from gputime.exporters.timeline import Label, Points, Slices, points, process_title, slices
from gputime.exporters.timeline_sql import VARYING_DETAILS
from gputime.profile.columns import Numbers
from gputime.profile.profile import Profile

_CATEGORIES = {
    "kernel": "kernel",
    "copy": "gpu_memcpy",
    "memset": "gpu_memset",
    "graph": "gpu_graph",
    "call": "cuda_runtime",
    "operator": "cpu_op",
    "python": "python_function",
    "start": "nvtx_start",
    "fault": "page_fault",
    "openacc": "openacc",
    "window": "recording_window",
    "sample": "stack_sample",
}
_ARGUMENTS = {
    "registers": "registers per thread",
    "shared_bytes": "shared memory",
    "graph": "graph id",
}
_FIRST_OWN_ID = 1 << 23  # above every real pid and thread id
_MICROSECONDS = b"%d.%03d"  # from two integers, because a float would round a long time
_FLOW = b',\n{"ph":"%b","cat":"ac2g","name":"launch","id":%%d,%b%b}'

_encode = msgspec.json.Encoder().encode


def write_chrome(profile: Profile, file: BinaryIO) -> None:
    manifest = profile.manifest
    problems = _encode([each.message for each in manifest.problems])
    file.write(b'{"displayTimeUnit":"ns","gputimeProblems":%s,' % problems)
    if manifest.is_excerpt:
        file.write(b'"gputimeExcerptNs":%s,' % _encode([manifest.from_ns, manifest.to_ns]))
    file.write(b'"traceEvents":[')
    encoder = _EventEncoder(profile)
    texts = chain(map(encoder.points, points(profile)), map(encoder.slices, slices(profile)))
    file.write(next(texts, b"").removeprefix(b","))
    file.writelines(texts)
    file.write(b"\n]}\n")


class _EventEncoder:
    """Encodes batches of events, each after a comma. It names a process or lane at its first use."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._pids: dict[tuple[int, int | None], int] = {}
        self._named_lanes: set[int] = set()

    def points(self, batch: Points) -> bytes:
        introductions, templates = [], []
        for process, device, name in batch.series:
            introductions.append(self._introduce_process(process, device))
            templates.append(
                b',\n{"ph":"C","name":%b,"pid":%d,"ts":%b,"args":{"value":%%b}}'
                % (_escaped(name), self._pids[process, device], _MICROSECONDS)
            )
        pieces = np.array(templates, object)[batch.groups.numbers]
        _prepend(pieces, batch.groups.first_rows, introductions)
        values: list[Any] = [None] * (3 * len(pieces))
        values[0::3], values[1::3] = (each.tolist() for each in np.divmod(batch.times, 1000))
        values[2::3] = _encode(batch.values.tolist())[1:-1].split(b",")
        return b"".join(pieces.tolist()) % tuple(values)

    def slices(self, batch: Slices) -> bytes:
        introductions, templates = [], []
        for label, lane in zip(batch.labels, batch.lanes, strict=True):
            introductions.append(self._introduce_lane(lane))
            templates.append(_templates(label, lane, self._pids[lane.process, lane.device]))

        # Each slice gives its own event, then one for each flow out of it and one for a flow into it.
        event_counts = 1 + batch.flow_out_counts + (batch.flow_in > 0)
        rows, nth = repeat_rows(event_counts)
        is_flow, is_flow_in = nth > 0, nth > batch.flow_out_counts[rows]
        groups = batch.groups.numbers[rows]
        pieces = np.array(templates, object)[groups, is_flow.astype(int) + is_flow_in]
        _prepend(pieces, np.flatnonzero(~is_flow)[batch.groups.first_rows], introductions)

        flows = np.where(is_flow_in, batch.flow_in[rows], batch.first_flow_out[rows] + nth - 1)
        values = [flows, *np.divmod(batch.starts[rows], 1000)]
        values += np.divmod((batch.ends - batch.starts)[rows], 1000)
        is_used = [is_flow, *[np.ones(len(rows), bool)] * 2, ~is_flow, ~is_flow]
        for name in VARYING_DETAILS:
            values.append(batch.varying[name][rows])
            is_used.append(
                ~is_flow & np.array([name in each.details for each in batch.labels])[groups]
            )
        used_values = np.column_stack(values)[np.column_stack(is_used)]
        return b"".join(pieces.tolist()) % tuple(used_values.tolist())

    def _introduce_process(self, process: int, device: int | None) -> bytes:
        """Returns the event that names a process or one of its GPUs, unless it was returned before."""
        if (process, device) in self._pids:
            return b""
        real = self._profile.processes[process].state.pid if device is None else None
        pid = real if real and real not in self._pids.values() else _FIRST_OWN_ID + len(self._pids)
        self._pids[process, device] = pid
        title = process_title(self._profile, process)
        if device is not None:
            title = f"GPU {device} of {title}"
        return _naming_event("process_name", title, pid=pid)

    def _introduce_lane(self, lane: Lane) -> bytes:
        if lane.number in self._named_lanes:
            return b""
        self._named_lanes.add(lane.number)
        process = self._introduce_process(lane.process, lane.device)
        pid = self._pids[lane.process, lane.device]
        return process + _naming_event("thread_name", lane.name, pid=pid, tid=_thread_id(lane))


def _naming_event(event: str, name: str, **ids: int) -> bytes:
    return b",\n" + _escaped({"ph": "M", "name": event, **ids, "args": {"name": name}})


def _prepend(pieces: Numbers, rows: Numbers, prefixes: list[bytes]) -> None:
    pieces[rows] = np.array(prefixes, object) + pieces[rows]


def _templates(label: Label, lane: Lane, pid: int) -> tuple[bytes, bytes, bytes]:
    """Returns the templates for a slice, for a flow out of it and for a flow into it."""
    place = b'"pid":%d,"tid":%d,"ts":%b' % (pid, _thread_id(lane), _MICROSECONDS)
    category = _CATEGORIES.get(label.kind, "user_annotation")
    arguments = b",".join(
        b"%b:%b" % (_encode(key), b"%d" if key in VARYING_DETAILS else _escaped(value))
        for key, value in _arguments(label, lane).items()
    )
    return (
        b',\n{"ph":"X","cat":%b,"name":%b,%b,"dur":%b,"args":{%b}}'
        % (_encode(category), _escaped(_name(label)), place, _MICROSECONDS, arguments),
        _FLOW % (b"s", place, b""),
        _FLOW % (b"f", place, b',"bp":"e"'),
    )


def _escaped(value: object) -> bytes:
    """Returns JSON that is safe inside a template, even if a user's text has a percent sign."""
    return _encode(value).replace(b"%", b"%%")


def _thread_id(lane: Lane) -> int:
    is_real = lane.thread is not None and 0 < lane.thread < _FIRST_OWN_ID and not lane.is_extra
    return lane.thread if lane.thread and is_real else 2 * _FIRST_OWN_ID + lane.number


def _name(label: Label) -> str:
    if label.kind != "copy":
        return label.name
    sides = (label.details.get(f"{side}_memory", "unknown") for side in ("source", "destination"))
    return f"Memcpy {label.details.get('direction', '')} ({' -> '.join(sides).title()})"


def _arguments(label: Label, lane: Lane) -> dict[str, Any]:
    arguments = {_ARGUMENTS.get(key, key): value for key, value in label.details.items()}
    if lane.process:
        arguments["gputime process"] = lane.process
    if lane.thread not in (None, _thread_id(lane)):
        arguments["gputime thread"] = lane.thread
    return arguments
