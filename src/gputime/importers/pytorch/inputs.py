"""Writes the inputs of torch.profiler's operators as `--operators` does: `bfloat16[8,512], [1,1], False`."""

import re
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import msgspec

from gputime.importers.pytorch.events import Event
from gputime.profile.columns import Texts

_DTYPES = {
    "float": "float32", "double": "float64", "half": "float16", "long int": "int64", "long": "int64",
    "int": "int32", "short int": "int16", "signed char": "int8", "unsigned char": "uint8", "bool": "bool",
    "bfloat16": "bfloat16",
}  # fmt: skip
_WHOLE = r"(-?[0-9]{1,18}|True|False)"
_PLAIN_VALUE = re.compile(rf"{_WHOLE}|\[({_WHOLE}(,{_WHOLE}){{0,7}})?\]")


def inputs(events: list[Event]) -> Texts:
    return Texts.of(
        [
            each.inputs
            if type(each.inputs) is str
            else _described(bytes(each.shapes), bytes(each.types), bytes(each.values))
            for each in (event.args for event in events)
        ]
    )


@lru_cache(maxsize=1 << 14)
def _described(shapes: bytes, types: bytes, values: bytes) -> str | None:
    try:
        lists = [
            msgspec.json.decode(each or b"[]", type=list[Any]) for each in (shapes, types, values)
        ]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return ", ".join(_one(*each) for each in zip_longest(*lists)) or None


def _one(shape: Any, type_: Any, value: Any) -> str:
    name = str(type_).removeprefix("c10::").lower()
    dtype = _DTYPES.get(name, name if re.fullmatch(r"float8_\w+", name) else None)
    if dtype and isinstance(shape, list) and all(type(each) is int for each in shape):
        return f"{dtype}[{','.join(map(str, shape)) or '()'}]"
    text = str(value).replace(" ", "")
    return text if _PLAIN_VALUE.fullmatch(text) else "_"
