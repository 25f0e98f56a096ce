"""The timeline's rows, with their titles and in their order."""

from typing import Any

from gputime.exporters.timeline import process_title, track_names
from gputime.profile.profile import Profile
from gputime.viewer.curves import Curves

_ON_STREAMS = ("kernel", "copy", "memset", "graph")
_ON_GPU = {"stream": "Stream", "migration": "Migrations", "fault": "Page faults"}
_ON_THREAD = {
    "call": "CUDA calls", "openacc": "OpenACC", "range": "Ranges", "async": "Start/end ranges",
    "mark": "Marks", "python": "Python",
}  # fmt: skip
_ORDER = [*_ON_GPU, *_ON_THREAD]


def lane_id(process: int, kind: str, owner: int | None, stream: int | None) -> str:
    return f"{process}/{'stream' if kind in _ON_STREAMS else kind}/{owner}/{stream}"


def lanes(profile: Profile, curves: Curves) -> list[dict[str, Any]]:
    """Returns the timeline's lanes in order: each process's GPUs and curves, then its threads."""
    found: dict[tuple[Any, ...], dict[str, Any]] = {}
    names = track_names(profile)
    gpus = {(process, device): name for process, device, name in profile.rows(
        "SELECT process, device, coalesce(label, name) FROM devices"
    )}  # fmt: skip

    def heading(process: int, text: str) -> str:
        return f"{process_title(profile, process)} · {text}" if len(profile.processes) > 1 else text

    def on_gpu(process: int, device: int | None) -> str:
        name = gpus.get((process, device))
        return heading(
            process, "Host" if device is None else f"GPU {device}" + (f" · {name}" if name else "")
        )

    for process, kind, owner, stream, rows in profile.rows(
        "SELECT process, kind, owner, stream, max(row) + 1 FROM coarse GROUP BY ALL"
    ):
        sort = "stream" if kind in _ON_STREAMS else kind
        if sort in _ON_GPU:
            group, title = on_gpu(process, owner), _ON_GPU[sort]
            if stream is not None:
                title = names.get((process, "stream", stream)) or f"Stream {stream}"
        else:
            name = names.get((process, "thread", owner))
            thread = (
                "Thread"
                + (f" {owner}" if owner is not None else "")
                + (f" · {name}" if name else "")
            )
            group, title = heading(process, thread), _ON_THREAD[sort]
        # Python's stacks are deep, and would push all else out of sight.
        tier = (sort in _ON_THREAD) + (sort == "python")
        key = (process, tier, owner is None, owner or 0, _ORDER.index(sort), stream or 0)
        lane = {"id": lane_id(process, kind, owner, stream), "title": title, "rows": rows}
        found[key] = lane | {"process": process, "group": group}
    for place, curve in enumerate(curves.all):
        key = (curve.process, 0, curve.device is None, curve.device or 0, len(_ORDER), place)
        found[key] = {
            "id": curve.lane, "title": curve.title, "rows": 2, "process": curve.process,
            "group": on_gpu(curve.process, curve.device), "unit": curve.unit, "peak": float(curve.values.max()),
        }  # fmt: skip
    return [found[key] for key in sorted(found)]
