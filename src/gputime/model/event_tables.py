"""How each stored table becomes arrays of events: the SQL for its columns and for its labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gputime.frameworks import pytorch
from gputime.model.events import NO_CORRELATION, NONE, Calls, Events, Ranges, Work
from gputime.model.labels import (
    SHORTEST_SHAPED_NS,
    SMALL_COPY_BYTES,
    CallLabel,
    LaunchShape,
    RangeLabel,
    WorkLabel,
)
from gputime.profile.columns import LARGEST
from gputime.profile.database import literal
from gputime.profile.derived import UNNAMED

BLOCKS_SQL = "(grid_x::DOUBLE * grid_y * grid_z)"
RANGE_NAME_SQL = f"regexp_replace(name, {literal(pytorch.OPERATOR_NUMBERS)}, '')"

_SPAN = {
    "starts": f"coalesce(start_ns, {LARGEST})",
    "ends": f"if(start_ns IS NULL, {LARGEST}, coalesce(end_ns, {LARGEST}))",
}
_CORRELATION = {"correlations": f"coalesce(correlation, {NO_CORRELATION})"}
_THREAD = {"threads": f"coalesce(thread, {NONE})"}
_STACK = {"stacks": f"coalesce(stack, {NONE})"}
_WORK = (
    _SPAN
    | _CORRELATION
    | _STACK
    | {
        "devices": f"coalesce(device, {NONE})",
        "streams": f"coalesce(stream, {NONE})",
        "nodes": f"coalesce(graph_node, (graph & {2**30 - 1}) << 32, {NONE})",
        "sizes": f"{NONE}::TINYINT",
    }
)
_SIZED_WORK = _WORK | {"sizes": f"coalesce(bytes, {NONE})"}
_IS_SHAPED = f"end_ns - {SHORTEST_SHAPED_NS} >= start_ns"
_SHAPE = (
    f"if({_IS_SHAPED}, ({BLOCKS_SQL}, block_x::DOUBLE * block_y * block_z, registers,"
    " static_shared_bytes + coalesce(dynamic_shared_bytes, 0), carveout_percent, context), NULL)"
)
_SHAPE_HASH = (
    f"if({_IS_SHAPED}, hash(grid_x, grid_y, grid_z, block_x, block_y, block_z, registers,"
    " static_shared_bytes, dynamic_shared_bytes, carveout_percent, context), 0)"
)


@dataclass(frozen=True)
class EventTable:
    events: type[Events]
    columns: Mapping[str, str]  # SQL for each field but the labels
    label_columns: Sequence[str]  # SQL for the arguments of `label`
    label: Callable[..., Any]
    hashed: Sequence[str] = ()  # what tells labels apart, if that is cheaper than their columns
    condition: str = "true"

    def label_id_sql(self, table: str) -> str:
        return f"(hash({', '.join(self.hashed or self.label_columns)}, '{table}') >> 1)::BIGINT"


def _kernel(name: str | None, shape: tuple[Any, ...] | None) -> WorkLabel:
    return WorkLabel("kernel", name or UNNAMED, LaunchShape(*shape) if shape else None)


def _range(
    name: str | None,
    domain: str | None,
    kind: str | None,
    numbered: bool | None,
    inputs: str | None,
) -> RangeLabel:
    return RangeLabel(UNNAMED if name is None else name, domain, kind, bool(numbered), inputs)


EVENT_TABLES = {
    "kernels": EventTable(Work, _WORK, ["name", _SHAPE], _kernel, hashed=["name", _SHAPE_HASH]),
    "copies": EventTable(
        Work,
        _SIZED_WORK,
        [
            "name", "direction", "source_memory", "destination_memory", f"bytes <= {SMALL_COPY_BYTES}",
            "cause NOT NULL", "graph NOT NULL",
        ],
        lambda name, *rest: WorkLabel("copy", name or UNNAMED, None, *rest),
    ),
    "memsets": EventTable(Work, _SIZED_WORK, ["name"], lambda name: WorkLabel("memset", name or UNNAMED)),
    "graphs": EventTable(Work, _WORK, ["name"], lambda name: WorkLabel("graph", name or UNNAMED)),
    "calls": EventTable(
        Calls,
        _SPAN | _CORRELATION | _THREAD | _STACK,
        ["name", "kind", "error", "expects_work"],
        lambda name, *rest: CallLabel(name or UNNAMED, *rest),
        condition="NOT nested",
    ),
    "ranges": EventTable(
        Ranges, _SPAN | _THREAD, [RANGE_NAME_SQL, "domain", "kind", f"name <> {RANGE_NAME_SQL}", "inputs"], _range
    ),
    "overheads": EventTable(Ranges, _SPAN | _THREAD, ["name"], lambda name: RangeLabel(name or UNNAMED)),
}  # fmt: skip
