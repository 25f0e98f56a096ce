"""Writes the JSON Schemas in docs/ from the types of the report and the diff. A test checks that they are current."""

import json
import types
import typing
from pathlib import Path

import msgspec

from gputime.reports.diff import Diff
from gputime.reports.machine import REPORT_FORMAT_VERSION
from gputime.reports.report import Report
from gputime.reports.schema import DIFF, REPORT, Named

DOCS = Path(__file__).parents[1] / "docs"
OUTPUTS = {"report": (Report, REPORT), "diff": (Diff, DIFF)}


def described(kind, keys):
    arguments = typing.get_args(kind)
    if keys is None:
        return inlined(*msgspec.json.schema_components([kind]))
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        (inner,) = (each for each in arguments if each is not types.NoneType)
        own = described(inner, keys)
        return own | {"type": [own["type"], "null"]}
    if typing.get_origin(kind) is list:
        return {"type": "array", "items": described(arguments[0], keys)}
    if isinstance(keys, Named):
        return {"type": "object", "additionalProperties": described(arguments[1], keys.values)}
    properties = {key: described(type_of(kind, key), inner) for key, inner in keys.items()}
    return {"type": "object", "required": list(keys), "properties": properties}


def type_of(owner, name):
    hints = typing.get_type_hints(owner)
    return (
        hints[name] if name in hints else typing.get_type_hints(getattr(owner, name).fget)["return"]
    )


def inlined(value, components):
    (value,) = value if isinstance(value, tuple) else (value,)
    if isinstance(value, list):
        return [inlined(each, components) for each in value]
    if not isinstance(value, dict):
        return value
    if "$ref" in value:
        return inlined(components[value["$ref"].rpartition("/")[2]], components)
    return {key: inlined(each, components) for key, each in value.items()}


def schema_text(name):
    schema = described(*OUTPUTS[name])
    schema["required"].insert(0, "format_version")
    schema["properties"] = {"format_version": {"const": REPORT_FORMAT_VERSION}} | schema[
        "properties"
    ]
    head = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"gputime {name} --format json",
    }
    properties = ",\n".join(
        f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in schema.pop("properties").items()
    )
    return f'{json.dumps(head | schema)[:-1]}, "properties": {{\n{properties}\n}}}}\n'


if __name__ == "__main__":
    for name in OUTPUTS:
        (DOCS / f"{name}.schema.json").write_text(schema_text(name))
