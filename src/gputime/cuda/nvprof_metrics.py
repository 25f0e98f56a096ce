"""nvprof's metrics, by name and by the ids in its databases. Each GPU generation has its own ids."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

_VOLTA = 304  # in the upper half of an id
EVENT = "event:"  # before the name of an event, since some metrics have the same names
UNITS = {"percent": "percent", "throughput": "byte/second", "level": "level"}
VALUE_FORMATS = {"real": "<d", "percent": "<d", "count": "<Q", "throughput": "<Q", "level": "<I4x"}


class NvprofMetric(NamedTuple):
    name: str
    title: str
    kind: str  # real, count, percent, throughput or level
    id: int


@cache
def nvprof_metrics_by_id() -> dict[int, NvprofMetric]:
    rows = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return {
        id: NvprofMetric(name, title, kind, id) for name, title, kind, ids in rows for id in ids
    }


@cache
def nvprof_metrics() -> dict[str, NvprofMetric]:
    """Returns nvprof's metrics by name.

    A metric's definition differs between GPU generations. Volta's is used if there is one, since
    Volta is the last generation with nvprof's counters.
    """
    ordered = sorted(
        nvprof_metrics_by_id().values(), key=lambda each: (each.id >> 16 == _VOLTA, each.id)
    )
    return {each.name: each for each in ordered}


def find_nvprof_metric(name: str, position: int | None) -> NvprofMetric | None:
    """Returns the nvprof metric with this name, or None if there is none.

    In an imported profile, `position` is nvprof's id for the metric. It selects the definition for
    the right GPU generation.
    """
    by_id = nvprof_metrics_by_id().get(position or 0)
    return by_id if by_id and by_id.name == name else nvprof_metrics().get(name)
