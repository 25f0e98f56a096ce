"""Columns that follow from others, worked out in the same way for every source."""

import numpy as np

from gputime.cuda.calls import call_kind
from gputime.cuda.ids import copy_name, error_name
from gputime.profile.columns import Columns, Texts, numbers, row_count, texts

UNNAMED = "(unnamed)"
_RESULT_BITS = 32


def with_derived_columns(table: str, columns: Columns) -> Columns:
    columns = dict(columns)
    if table == "copies":
        columns["name"] = texts(columns, "direction").map(copy_name, null=copy_name(None))
    elif table == "memsets":
        columns["name"] = Texts(np.zeros(row_count(columns), np.int64), ["memset"])
    elif table in ("kernels", "calls", "ranges"):
        columns["name"] = texts(columns, "name").map(lambda name: name or UNNAMED, null=UNNAMED)
    if table == "calls":
        columns["kind"] = texts(columns, "name").map(call_kind)
        columns.setdefault("nested", np.zeros(row_count(columns), bool))
        if "result" in columns and "error" not in columns:
            columns["error"] = _errors(columns)
    return columns


def _errors(calls: Columns) -> Texts:
    names = texts(calls, "name")
    results = np.ma.filled(numbers(calls, "result"), 0).astype(np.uint32)
    pairs = np.where(results != 0, names.codes.astype(np.int64) << _RESULT_BITS | results, 0)

    def name_error(pair: int) -> str | None:
        name, result = divmod(pair, 1 << _RESULT_BITS)
        return error_name(names.values[name] or "", result) if result else None

    return Texts.from_numbers(pairs, name_error)
