"""Perfetto's protobuf. Its few fields are encoded here, which spares users a protobuf runtime."""

import struct
from enum import IntEnum
from typing import BinaryIO

from gputime.exporters.timeline import Lane, Point, Slice, points, process_title, slices
from gputime.profile.profile import Profile


class _Packet(IntEnum):
    TIMESTAMP = 8
    SEQUENCE_ID = 10
    TRACK_EVENT = 11
    INTERNED_DATA = 12
    SEQUENCE_FLAGS = 13
    TRACK_DESCRIPTOR = 60


class _Event(IntEnum):
    CATEGORY_IDS = 3
    ANNOTATIONS = 4
    TYPE = 9
    NAME_ID = 10
    TRACK = 11
    COUNTER_VALUE = 44
    FLOWS = 47
    TERMINATING_FLOWS = 48


class _Track(IntEnum):
    UUID = 1
    NAME = 2
    PROCESS = 3
    PARENT = 5
    COUNTER = 8


class _Interned(IntEnum):
    CATEGORIES = 1
    EVENT_NAMES = 2
    ANNOTATION_NAMES = 3


_TRACE_PACKET = 1
_PROCESS_PID, _PROCESS_NAME = 1, 6
_ANNOTATION_NAME_ID, _ANNOTATION_INTEGER, _ANNOTATION_STRING = 1, 4, 6
_BEGIN, _END, _INSTANT, _COUNTER = 1, 2, 3, 4
_STATE_CLEARED, _NEEDS_STATE = 1, 2
_FIRST_GROUP_ID, _FIRST_COUNTER_ID = 1 << 40, 1 << 41


def write_perfetto(profile: Profile, file: BinaryIO) -> None:
    writer = _Writer(profile, file)
    for each in slices(profile):
        writer.add(each)
    writer.finish()
    for point in points(profile):
        writer.add_point(point)


class _Writer:
    def __init__(self, profile: Profile, file: BinaryIO) -> None:
        self._profile = profile
        self._file = file
        self._ids: dict[tuple[_Interned, str], int] = {}
        self._new_names = b""
        self._groups: dict[tuple[int, int | None], int] = {}
        self._counters: dict[tuple[int, int | None, str], int] = {}
        self._pids: set[int] = set()
        self._open_ends: dict[int, list[int]] = {}
        self._packet(_number(_Packet.SEQUENCE_FLAGS, _STATE_CLEARED))

    def add(self, each: Slice) -> None:
        track = each.lane.number
        if track not in self._open_ends:
            self._describe(each.lane)
        self._end_slices(track, until_ns=each.start_ns)
        fields = [
            _number(_Event.NAME_ID, self._intern(_Interned.EVENT_NAMES, each.name)),
            _number(_Event.CATEGORY_IDS, self._intern(_Interned.CATEGORIES, each.kind)),
            *(self._annotation(key, value) for key, value in each.details.items()),
            *(_fixed(_Event.FLOWS, flow) for flow in each.flows_out),
            _fixed(_Event.TERMINATING_FLOWS, each.flow_in) if each.flow_in else b"",
        ]
        self._event(
            each.start_ns, _INSTANT if each.kind == "mark" else _BEGIN, track, b"".join(fields)
        )
        if each.kind != "mark":
            self._open_ends[track].append(each.end_ns)

    def add_point(self, point: Point) -> None:
        key = point.process, point.device, point.name
        if key not in self._counters:
            self._counters[key] = _FIRST_COUNTER_ID + len(self._counters)
            parent = _number(_Track.PARENT, self._group(point.process, point.device))
            self._track(
                self._counters[key],
                _text(_Track.NAME, point.name) + parent + _message(_Track.COUNTER, b""),
            )
        value = _varint(_Event.COUNTER_VALUE << 3 | 1) + struct.pack("<d", point.value)
        self._event(point.time_ns, _COUNTER, self._counters[key], value)

    def finish(self) -> None:
        for track in self._open_ends:
            self._end_slices(track, until_ns=2**63)

    def _end_slices(self, track: int, until_ns: int) -> None:
        ends = self._open_ends[track]
        while ends and ends[-1] <= until_ns:
            self._event(ends.pop(), _END, track)

    def _describe(self, lane: Lane) -> None:
        self._open_ends[lane.number] = []
        parent = self._group(lane.process, lane.device)
        self._track(lane.number, _text(_Track.NAME, lane.name) + _number(_Track.PARENT, parent))

    def _group(self, process: int, device: int | None) -> int:
        """The track of a process, or of one of its GPUs."""
        if (process, device) not in self._groups:
            if device is None:
                pid = self._profile.processes[process].state.pid
                pid = (
                    pid
                    if pid and 0 < pid < 1 << 23 and pid not in self._pids
                    else (1 << 23) + process
                )
                self._pids.add(pid)
                title = _text(_PROCESS_NAME, process_title(self._profile, process))
                fields = _message(_Track.PROCESS, _number(_PROCESS_PID, pid) + title)
            else:
                parent = self._group(process, None)
                fields = _text(_Track.NAME, f"GPU {device}") + _number(_Track.PARENT, parent)
            self._groups[process, device] = _FIRST_GROUP_ID + len(self._groups)
            self._track(self._groups[process, device], fields)
        return self._groups[process, device]

    def _track(self, uuid: int, fields: bytes) -> None:
        self._packet(_message(_Packet.TRACK_DESCRIPTOR, _number(_Track.UUID, uuid) + fields))

    def _annotation(self, key: str, value: object) -> bytes:
        name = _number(_ANNOTATION_NAME_ID, self._intern(_Interned.ANNOTATION_NAMES, key))
        if isinstance(value, int):
            return _message(_Event.ANNOTATIONS, name + _number(_ANNOTATION_INTEGER, value))
        return _message(_Event.ANNOTATIONS, name + _text(_ANNOTATION_STRING, str(value)))

    def _intern(self, kind: _Interned, name: str) -> int:
        if (kind, name) not in self._ids:
            self._ids[kind, name] = len(self._ids) + 1
            self._new_names += _message(kind, _number(1, len(self._ids)) + _text(2, name))
        return self._ids[kind, name]

    def _event(self, time_ns: int, type: int, track: int, fields: bytes = b"") -> None:
        event = _number(_Event.TYPE, type) + _number(_Event.TRACK, track) + fields
        names = _message(_Packet.INTERNED_DATA, self._new_names) if self._new_names else b""
        self._new_names = b""
        flags = _number(_Packet.SEQUENCE_FLAGS, _NEEDS_STATE)
        self._packet(
            _number(_Packet.TIMESTAMP, time_ns)
            + flags
            + names
            + _message(_Packet.TRACK_EVENT, event)
        )

    def _packet(self, fields: bytes) -> None:
        self._file.write(_message(_TRACE_PACKET, _number(_Packet.SEQUENCE_ID, 1) + fields))


def _varint(value: int) -> bytes:
    value &= 2**64 - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3) + _varint(value)


def _fixed(field: int, value: int) -> bytes:
    return _varint(field << 3 | 1) + struct.pack("<Q", value)


def _message(field: int, content: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(content)) + content


def _text(field: int, text: str) -> bytes:
    return _message(field, text.encode(errors="replace"))
