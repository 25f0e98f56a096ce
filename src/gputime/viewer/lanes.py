"""The timeline's rows, with their titles and in their order."""

from collections.abc import Iterable
from typing import Any

from gputime.exporters.timeline import track_names
from gputime.frameworks import xla
from gputime.profile.database import literal, literals
from gputime.profile.profile import Profile
from gputime.viewer.curves import Curves
from gputime.viewer.derived import LAYER_KINDS

ON_STREAMS = ("kernel", "copy", "memset", "graph")

_SHARED_LANES = {"stream": ON_STREAMS, "layer": LAYER_KINDS}
_LANE_OF_KIND = {kind: lane for lane, kinds in _SHARED_LANES.items() for kind in kinds}
_ON_GPU = {
    "step": "Steps", "layer": "Layers", "stream": "Stream", "migration": "Migrations", "fault": "Page faults",
}  # fmt: skip
_ON_THREAD = {
    "call": "CUDA calls", "openacc": "OpenACC", "range": "Ranges", "async": "Start/end ranges",
    "mark": "Marks", "python": "Python",
}  # fmt: skip
_ORDER = [*_ON_GPU, *_ON_THREAD]
_MANY_ROWS = 12


def lane_id(process: int, kind: str, owner: int | None, stream: int | None) -> str:
    return f"{process}/{_LANE_OF_KIND.get(kind, kind)}/{owner}/{stream}"


def is_in_lane_sql(lane: dict[str, Any]) -> str:
    kinds = _SHARED_LANES.get(lane["kind"], [lane["kind"]])
    return f"""process = {lane["process"]} AND kind IN ({literals(kinds)})
               AND (owner, stream) IS NOT DISTINCT FROM ({literal(lane["owner"])}, {literal(lane["stream"])})"""


def process_names(profile: Profile) -> dict[int, str]:
    """Returns the one name that the page uses for each process, ranks first and in their order."""
    processes = profile.with_sampled_processes().processes
    order = sorted(
        processes,
        key=lambda each: (processes[each].state.rank is None, processes[each].state.rank or 0),
    )
    labels = [processes[each].label for each in order]
    are_distinct = len(set(labels)) == len(labels)
    return {
        number: label if are_distinct else f"{label}, process {number}"
        for number, label in zip(order, labels, strict=True)
    }


def lanes(
    profile: Profile, tracks: Iterable[tuple[Any, ...]], curves: Curves
) -> list[dict[str, Any]]:
    """Returns the timeline's lanes in order: each process's GPUs and their curves, its threads, and its host's curves.

    A track is a process, a kind, an owner, a stream and a number of rows.
    """
    found: dict[tuple[Any, ...], dict[str, Any]] = {}
    names, processes = track_names(profile), process_names(profile)
    positions = {number: position for position, number in enumerate(processes)}
    gpus = {
        (process, device): name if not label or label.startswith(xla.OWN_NAME_PREFIX) else label
        for process, device, label, name in profile.rows(
            "SELECT process, device, label, name FROM devices"
        )
    }

    def on_gpu(process: int, device: int | None) -> list[str | None]:
        return ["Host" if device is None else f"GPU {device}", gpus.get((process, device))]

    def add(key: tuple[Any, ...], process: int, heading: list[str | None], **lane: Any) -> None:
        is_one_of_many = len(profile.processes) > 1 or process not in profile.processes
        group = " · ".join(filter(None, [processes[process] * is_one_of_many, *heading]))
        found[positions[process], *key] = lane | {"process": process, "group": group}

    for process, kind, owner, stream, rows in tracks:
        sort = _LANE_OF_KIND.get(kind, kind)
        if sort in _ON_GPU:
            heading, title = on_gpu(process, owner), _ON_GPU[sort]
            if owner is None and sort in ("step", "layer", "stream"):
                heading = ["GPU"]
            if stream is not None:
                title = names.get((process, "stream", stream)) or f"Stream {stream}"
        else:
            # Some sources store a thread's unsigned id as a signed one.
            thread = (
                "Thread" if owner is None else f"Thread {owner % 2**32 if owner < 0 else owner}"
            )
            heading, title = [thread, names.get((process, "thread", owner))], _ON_THREAD[sort]
        # Deep stacks would push all else out of sight.
        tier = (sort in _ON_THREAD) + (sort == "python" and rows > _MANY_ROWS)
        add(
            (tier, owner is None, owner or 0, _ORDER.index(sort), stream or 0), process, heading,
            id=lane_id(process, kind, owner, stream), title=title, rows=rows, kind=sort, owner=owner, stream=stream,
            on_cpu=sort in _ON_THREAD,
        )  # fmt: skip
    for place, curve in enumerate(curves.all):
        add(
            (3 * (curve.device is None), False, curve.device or 0, len(_ORDER), place), curve.process,
            on_gpu(curve.process, curve.device), id=curve.lane, title=curve.title, rows=2, owner=curve.device,
            kind="memory" if curve.has_lines else "curve", unit=curve.unit, peak=float(curve.values.max()),
        )  # fmt: skip
    return [found[key] for key in sorted(found)]
