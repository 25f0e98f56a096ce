"""Columns that follow from others, worked out in the same way for every source."""

import numpy as np

from gputime.cuda.calls import call_kind
from gputime.cuda.ids import error_name
from gputime.profile.columns import Columns, Texts, numbers, row_count, texts

UNNAMED = "(unnamed)"
_REQUIRED = {"copies": ["direction"], "kernels": ["name"], "calls": ["name"], "ranges": ["name"]}
_FIXED_NAMES = {"memsets": "memset", "graphs": "graph (its kernels were not traced)"}
_RESULT_BITS = 32


def with_derived_columns(table: str, columns: Columns) -> Columns:
    columns = dict(columns)
    for name in _REQUIRED.get(table, ()):
        columns.setdefault(name, Texts(np.zeros(row_count(columns), np.int64), [None]))
    if table == "copies":
        columns["name"] = _copy_names(columns)
    elif table in _FIXED_NAMES:
        columns["name"] = Texts(np.zeros(row_count(columns), np.int64), [_FIXED_NAMES[table]])
    elif table in ("kernels", "calls", "ranges"):
        columns["name"] = texts(columns, "name").map(lambda name: name or UNNAMED, null=UNNAMED)
    if table == "memory_events" and "start_ns" in columns:
        columns.setdefault("end_ns", columns["start_ns"])
    if table == "calls":
        columns["kind"] = texts(columns, "name").map(call_kind)
        columns.setdefault("nested", np.zeros(row_count(columns), bool))
        columns["nested"] = np.ma.filled(numbers(columns, "nested"), 0)
        if "result" in columns and "error" not in columns:
            columns["error"] = _errors(columns)
    return columns


def _copy_names(copies: Columns) -> Texts:
    directions = texts(copies, "direction")
    names = [
        f"{verb} {each or ''}".strip()
        for verb in ("memcpy", "migration")
        for each in directions.values
    ]
    migrated = ~texts(copies, "cause").is_null() if "cause" in copies else 0
    return Texts(directions.codes + migrated * len(directions.values), names)


def _errors(calls: Columns) -> Texts:
    names = texts(calls, "name")
    results = np.ma.filled(numbers(calls, "result"), 0).astype(np.uint32)
    pairs = np.where(results != 0, names.codes.astype(np.int64) << _RESULT_BITS | results, 0)

    def name_error(pair: int) -> str | None:
        name, result = divmod(pair, 1 << _RESULT_BITS)
        return error_name(names.values[name] or "", result) if result else None

    return Texts.from_numbers(pairs, name_error)
