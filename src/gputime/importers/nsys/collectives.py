"""Reads the sizes and communicators in the payloads of NCCL's ranges.

nsys exports payloads only when asked to: as bytes with `--include-blobs`, or as JSON with `--include-json`.
"""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from gputime.importers.shared.sqlite_source import SqliteSource

_FIELDS = {
    "NCCL communicator ID": "communicator",
    "Message size [bytes]": "bytes",
    "No. of ranks": "ranks",
    "No. of devices": "ranks",
    "Peer rank": "peer",
}
_LIMITS = {"communicator": 2**64, "bytes": 2**60, "ranks": 2**31, "peer": 2**31}
_TYPE_BYTES = {5: 4, 6: 4, 15: 4, 16: 4, 17: 8, 18: 8, 22: 8}  # NVTX's integers, by their numbers
_BLOB_HEAD = struct.Struct("<4Q")  # the domain, the schema, the payload's size and where it starts
_EVENT = {
    "start_ns": "start",
    "owner": "globalTid",
    "text": "text",
    "text_id": "textId",
    "blob": "binaryData",
    "json": "jsonText",
}
_ENTRY = {
    "domain": "domainId",
    "schema": "schemaId",
    "index": "idx",
    "type": "type",
    "name": "name",
    "offset": "offset",
}

Layout = dict[str, slice]


class Payloads:
    def __init__(self, source: SqliteSource) -> None:
        self._source = source
        self._layouts = _nccl_layouts(source)
        self._counts: Counter[tuple[int, int]] = Counter()
        self._has_sizes = False

    @property
    def were_left_out(self) -> bool:
        return not self._has_sizes and any("bytes" in each for each in self._layouts.values())

    def events(self) -> Iterator[dict[str, Any]]:
        """Yields the NVTX events that have a payload of NCCL's, in order, with its values."""
        columns = self._source.columns("NVTX_EVENTS")
        filled = [f"{name} NOT NULL" for name in ("binaryData", "jsonText") if name in columns]
        if not filled or "start" not in columns:
            return
        for event in self._source.records(
            "NVTX_EVENTS", _EVENT, f"{' OR '.join(filled)} ORDER BY start"
        ):
            values = self._in_blob(event.pop("blob")) or _in_json(event.pop("json"))
            sound = {
                name: value
                for name, value in values.items()
                if type(value) is int and 0 <= value < _LIMITS[name]
            }
            if sound.get("communicator") and isinstance(event["start_ns"], int):
                self._has_sizes |= "bytes" in sound
                # It is a hash. The collector keeps as much of it.
                yield event | sound | {"communicator": sound["communicator"] >> 2}

    def sequence_of(self, process: int, event: dict[str, Any]) -> int | None:
        """Numbers the collectives of each communicator. Only two ranks can count a send."""
        if "bytes" not in event or event["text"] in ("ncclSend", "ncclRecv"):
            return None
        key = process, event["communicator"]
        self._counts[key] += 1
        return self._counts[key] - 1

    def _in_blob(self, blob: object) -> dict[str, Any]:
        if not isinstance(blob, bytes) or len(blob) < _BLOB_HEAD.size:
            return {}
        domain, schema, size, _ = _BLOB_HEAD.unpack_from(blob)
        payload = blob[_BLOB_HEAD.size :][:size]
        return {
            name: int.from_bytes(payload[place], "little")
            for name, place in self._layouts.get((domain, schema), {}).items()
            if place.stop <= len(payload)
        }


def _in_json(text: object) -> dict[str, Any]:
    if not isinstance(text, str) or "NCCL" not in text:
        return {}
    try:
        values = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {}
    return {ours: values[theirs] for theirs, ours in _FIELDS.items() if theirs in values}


def _nccl_layouts(source: SqliteSource) -> dict[tuple[object, object], Layout]:
    """Each process lists its schemas again, with the same ids."""
    schemas = defaultdict[tuple[object, object], dict[int, dict[str, Any]]](dict)
    for entry in source.records("NVTX_PAYLOAD_SCHEMA_ENTRIES", _ENTRY):
        if isinstance(entry["index"], int):
            schemas[entry["domain"], entry["schema"]][entry["index"]] = entry
    layouts = {key: _layout(entries) for key, entries in schemas.items()}
    return {key: each for key, each in layouts.items() if "communicator" in each}


def _layout(entries: dict[int, dict[str, Any]]) -> Layout:
    """An entry with no offset follows the one before it, aligned to its own size."""
    layout: Layout = {}
    end: int | None = 0
    for _, entry in sorted(entries.items()):
        size, start = _TYPE_BYTES.get(entry["type"]), entry["offset"]
        if not (isinstance(start, int) and start > 0):
            start = end + -end % size if size and end is not None else None
        end = start + size if size and start is not None else None
        if end and entry["name"] in _FIELDS:
            layout[_FIELDS[entry["name"]]] = slice(start, end)
    return layout
