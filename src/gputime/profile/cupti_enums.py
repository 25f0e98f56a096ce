"""Turns the numbers that CUPTI gives its kinds into our words. Logs and imports both have them."""

from collections.abc import Mapping, Sequence

import numpy as np

from gputime.cuda import ids
from gputime.profile.columns import Columns, Texts, numbers

_ENUMS: dict[str, dict[str, tuple[str, Sequence[str | None] | Mapping[int, str]]]] = {
    "copies": {
        "direction": ("copy_kind", ids.COPY_DIRECTIONS),
        "source_memory": ("source_kind", ids.MEMORY_KINDS),
        "destination_memory": ("destination_kind", ids.MEMORY_KINDS),
    },
    "memsets": {"memory": ("memory_kind", ids.MEMORY_KINDS)},
    "migrations": {"direction": ("counter_kind", ids.MIGRATION_COUNTERS)},
    "page_faults": {
        "name": ("counter_kind", ids.FAULT_COUNTERS),
        "access": ("access_kind", ids.FAULT_ACCESSES),
    },
    "memory_events": {
        "name": ("operation_kind", ids.MEMORY_OPERATIONS),
        "memory": ("memory_kind", ids.MEMORY_KINDS),
    },
    "openacc": {
        "name": ("event_kind", ids.OPENACC_EVENTS),
        "construct": ("construct_kind", ids.OPENACC_CONSTRUCTS),
    },
}


def with_kinds_named(record: str, rows: Columns) -> Columns:
    named = {
        column: Texts.from_enum(numbers(rows, kind), names)
        for column, (kind, names) in _ENUMS.get(record, {}).items()
        if kind in rows
    }
    if record == "migrations":
        named["cause"] = migration_causes(rows)
    return {**rows, **named}


def migration_causes(rows: Columns) -> Texts:
    """Returns the cause of each migration. It is never NULL, since NULL marks an ordinary copy."""
    unknown = np.zeros(len(rows["start_ns"]), np.int64)
    causes = numbers(rows, "cause_kind") if "cause_kind" in rows else unknown
    return Texts.from_enum(causes, ids.MIGRATION_CAUSES).map(str, null=ids.MIGRATION_CAUSES[0])
