"""Chrome's trace JSON, in torch.profiler's vocabulary so that the tools made for that read it."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec

from gputime.exporters.timeline import Lane, Slice, points, process_title, slices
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
}
_ARGUMENTS = {
    "registers": "registers per thread",
    "shared_bytes": "shared memory",
    "graph": "graph id",
}
_FIRST_OWN_ID = 1 << 23  # above every real pid and thread id


def write_chrome(profile: Profile, file: BinaryIO) -> None:
    encode = msgspec.json.Encoder().encode
    manifest = profile.manifest
    problems = encode([each.message for each in manifest.problems])
    file.write(b'{"displayTimeUnit":"ns","gputimeProblems":%s,' % problems)
    if manifest.is_excerpt:
        file.write(b'"gputimeExcerptNs":%s,' % encode([manifest.from_ns, manifest.to_ns]))
    file.write(b'"traceEvents":[')
    for place, event in enumerate(_events(profile)):
        file.write((b",\n" if place else b"\n") + encode(event))
    file.write(b"\n]}\n")


def _events(profile: Profile) -> Iterator[dict[str, Any]]:
    places: dict[int, dict[str, int]] = {}
    pids: dict[tuple[int, int | None], int] = {}

    def introduce(process: int, device: int | None) -> Iterator[dict[str, Any]]:
        if (process, device) not in pids:
            real = profile.processes[process].state.pid if device is None else None
            pid = real if real and real not in pids.values() else _FIRST_OWN_ID + len(pids)
            pids[process, device] = pid
            title = ("" if device is None else f"GPU {device} of ") + process_title(
                profile, process
            )
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}}

    for point in points(profile):
        yield from introduce(point.process, point.device)
        at = {"pid": pids[point.process, point.device], "ts": _microseconds(point.time_ns)}
        yield {"ph": "C", "name": point.name, **at, "args": {"value": point.value}}
    for each in slices(profile):
        lane = each.lane
        yield from introduce(lane.process, lane.device)
        if lane.number not in places:
            places[lane.number] = {"pid": pids[lane.process, lane.device], "tid": _thread_id(lane)}
            yield {
                "ph": "M",
                "name": "thread_name",
                **places[lane.number],
                "args": {"name": lane.name},
            }

        place = {**places[lane.number], "ts": _microseconds(each.start_ns)}
        yield {
            "ph": "X",
            **_described(each),
            **place,
            "dur": _microseconds(each.end_ns - each.start_ns),
            "args": _arguments(each),
        }
        for flow in each.flows_out:
            yield {"ph": "s", "cat": "ac2g", "name": "launch", "id": flow, **place}
        if each.flow_in:
            yield {
                "ph": "f",
                "cat": "ac2g",
                "name": "launch",
                "id": each.flow_in,
                **place,
                "bp": "e",
            }


def _thread_id(lane: Lane) -> int:
    is_real = lane.thread is not None and 0 < lane.thread < _FIRST_OWN_ID and not lane.is_extra
    return lane.thread if lane.thread and is_real else 2 * _FIRST_OWN_ID + lane.number


def _described(each: Slice) -> dict[str, str]:
    name = each.name
    if each.kind == "copy":
        sides = (
            each.details.get(f"{side}_memory", "unknown") for side in ("source", "destination")
        )
        name = f"Memcpy {each.details.get('direction', '')} ({' -> '.join(sides).title()})"
    return {"cat": _CATEGORIES.get(each.kind, "user_annotation"), "name": name}


def _arguments(each: Slice) -> dict[str, Any]:
    arguments = {_ARGUMENTS.get(key, key): value for key, value in each.details.items()}
    if each.lane.process:
        arguments["gputime process"] = each.lane.process
    if each.lane.thread not in (None, _thread_id(each.lane)):
        arguments["gputime thread"] = each.lane.thread
    return arguments


def _microseconds(ns: int) -> msgspec.Raw:
    """Written out, since a float would round it."""
    return msgspec.Raw(b"%d.%03d" % divmod(ns, 1000))
