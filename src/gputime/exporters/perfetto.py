"""Writes Perfetto's protobuf trace format."""

from enum import IntEnum
from typing import BinaryIO, NamedTuple

import numpy as np

from gputime.exporters.batches import group_rows, repeat_rows
from gputime.exporters.lanes import Lane
from gputime.exporters.protobuf import (
    Content,
    Messages,
    Template,
    blank_fixed,
    blank_number,
    message,
    number,
    text,
    varint_sizes,
)
from gputime.exporters.timeline import Label, Points, Series, Slices, points, process_title, slices
from gputime.exporters.timeline_sql import VARYING_DETAILS
from gputime.profile.columns import Numbers
from gputime.profile.profile import Profile


class _Packet(IntEnum):
    TIMESTAMP = 8
    SEQUENCE_ID = 10
    TRACK_EVENT = 11
    INTERNED_DATA = 12
    SEQUENCE_FLAGS = 13
    TRACK_DESCRIPTOR = 60


class _TrackEvent(IntEnum):
    CATEGORY_IDS = 3
    ANNOTATIONS = 4
    TYPE = 9
    NAME_ID = 10
    TRACK = 11
    COUNTER_VALUE = 44
    FLOWS = 47
    TERMINATING_FLOWS = 48


class _Descriptor(IntEnum):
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
_FIRST_OWN_PID = 1 << 23  # above every real pid
_FLOW_FIELD_BYTES = len(blank_fixed(_TrackEvent.FLOWS, "flow"))
_SEQUENCE = number(_Packet.SEQUENCE_ID, 1)
_USES_INTERNED_NAMES = number(_Packet.SEQUENCE_FLAGS, _NEEDS_STATE)


def write_perfetto(profile: Profile, file: BinaryIO) -> None:
    encoder = _PacketEncoder(profile)
    file.write(_packet(number(_Packet.SEQUENCE_FLAGS, _STATE_CLEARED)))
    file.writelines(map(encoder.slices, slices(profile)))
    file.write(encoder.end_open_slices())
    file.writelines(map(encoder.points, points(profile)))


class _OpenSlices(NamedTuple):
    """Slices that have begun and not yet ended, in the order in which they began."""

    lanes: Numbers
    ends: Numbers

    def take(self, rows: Numbers) -> "_OpenSlices":
        return _OpenSlices(self.lanes[rows], self.ends[rows])


class _PacketEncoder:
    """Encodes batches of events. A track or a name is defined along with the first event to use it."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._name_ids: dict[tuple[_Interned, str], int] = {}
        self._groups: dict[tuple[int, int | None], int] = {}
        self._counters: dict[Series, int] = {}
        self._lanes: set[int] = set()
        self._pids: set[int] = set()
        self._open = _OpenSlices(np.zeros(0, np.int64), np.zeros(0, np.int64))
        # Definitions that wait for the next event.
        self._new_tracks = b""
        self._new_names = b""

    def slices(self, batch: Slices) -> bytearray:
        """Returns the packets that begin the batch's slices, and those that end earlier slices.

        A slice's end packet comes just before the packet that begins a later slice in its lane.
        """
        ended, ended_before = self._advance(batch)
        templates, chosen = self._begin_templates(batch)
        end_templates, chosen_ends = self._end_templates(ended)
        rows = np.insert(np.arange(len(chosen)), ended_before, -1)  # in the batch, for each packet
        packets = Messages(
            templates + end_templates, np.insert(chosen, ended_before, chosen_ends + len(templates))
        )
        times = np.insert(batch.starts, ended_before, ended.ends)
        packets.fill_varints(packets.blanks("time")[1], times)
        for name, values in batch.varying.items():
            having, positions = packets.blanks(name)
            packets.fill_varints(positions, values[rows[having]])
        having, positions = packets.blanks("flow in")
        packets.fill_fixed(positions, batch.flow_in[rows[having]])
        having, positions = packets.blanks("flows out")
        calls, nth = repeat_rows(batch.flow_out_counts[rows[having]])
        flows = batch.first_flow_out[rows[having]][calls] + nth
        packets.fill_fixed(positions[calls] + nth * _FLOW_FIELD_BYTES, flows)
        return packets.data

    def end_open_slices(self) -> bytearray:
        inner_first = np.lexsort((-np.arange(len(self._open.lanes)), self._open.lanes))
        ended = self._open.take(inner_first)
        packets = Messages(*self._end_templates(ended))
        packets.fill_varints(packets.blanks("time")[1], ended.ends)
        return packets.data

    def points(self, batch: Points) -> bytearray:
        sizes = varint_sizes(batch.times)
        layouts = group_rows(batch.groups.numbers, batch.groups.is_first, sizes)
        value = blank_fixed(_TrackEvent.COUNTER_VALUE, "value")
        templates = []
        for row in layouts.first_rows:
            track = self._counter(batch.series[batch.groups.numbers[row]])
            templates.append(self._event(sizes[row], _COUNTER, track, value))
        packets = Messages(templates, layouts.numbers)
        packets.fill_varints(packets.blanks("time")[1], batch.times)
        packets.fill_fixed(packets.blanks("value")[1], batch.values.astype(np.float64))
        return packets.data

    def _advance(self, batch: Slices) -> tuple[_OpenSlices, Numbers]:
        """Updates the open slices. Returns those to end in this batch, and where each end goes.

        An end goes before the next slice of the same lane that starts at or after it. The second
        result has that slice's row in the batch.
        """
        count, groups = len(batch.starts), batch.groups.numbers
        lanes = np.array([lane.number for lane in batch.lanes])[groups]
        begun = np.flatnonzero(np.array([each.kind != "mark" for each in batch.labels])[groups])
        open_ = _OpenSlices(
            np.append(self._open.lanes, lanes[begun]), np.append(self._open.ends, batch.ends[begun])
        )
        next_rows = np.append(np.zeros(len(self._open.lanes), np.int64), begun + 1)
        earliest = np.maximum(next_rows, np.searchsorted(batch.starts, open_.ends))
        by_lane = np.append(np.sort(lanes * count + np.arange(count)), -1)
        found = by_lane[np.searchsorted(by_lane[:-1], open_.lanes * count + earliest)]
        found_lanes, found_rows = np.divmod(found, count)
        self._open = open_.take(found_lanes != open_.lanes)
        inner_first = np.flatnonzero(found_lanes == open_.lanes)[::-1]
        ended = inner_first[np.argsort(found_rows[inner_first], kind="stable")]
        return open_.take(ended), found_rows[ended]

    def _begin_templates(self, batch: Slices) -> tuple[list[Template], Numbers]:
        """Returns templates, and which of them begins each slice."""
        sizes = [varint_sizes(batch.varying[name]) for name in VARYING_DETAILS]
        columns = [batch.groups.numbers, batch.flow_out_counts, batch.flow_in > 0]
        columns += [varint_sizes(batch.starts), *sizes]
        # A group's first slice may carry definitions, so no other slice can share its template.
        layouts = group_rows(batch.groups.is_first, *columns)
        templates = []
        for group, flows_out, flows_in, time_size, *detail_sizes in zip(
            *(column[layouts.first_rows].tolist() for column in columns), strict=True
        ):
            label, track = batch.labels[group], self._lane(batch.lanes[group])
            fields = self._label(label, dict(zip(VARYING_DETAILS, detail_sizes, strict=True)))
            if flows_out:
                fields += blank_fixed(_TrackEvent.FLOWS, "flows out", flows_out)
            if flows_in:
                fields += blank_fixed(_TrackEvent.TERMINATING_FLOWS, "flow in")
            type = _INSTANT if label.kind == "mark" else _BEGIN
            templates.append(self._event(time_size, type, track, fields))
        return templates, layouts.numbers

    def _end_templates(self, ended: _OpenSlices) -> tuple[list[Template], Numbers]:
        if not len(ended.lanes):
            return [], np.zeros(0, np.int64)
        sizes = varint_sizes(ended.ends)
        layouts = group_rows(ended.lanes, sizes)
        templates = [
            self._event(sizes[row], _END, int(ended.lanes[row]), b"") for row in layouts.first_rows
        ]
        return templates, layouts.numbers

    def _label(self, label: Label, sizes: dict[str, int]) -> Template | bytes:
        fields: Template | bytes = number(
            _TrackEvent.NAME_ID, self._intern(_Interned.EVENT_NAMES, label.name)
        ) + number(_TrackEvent.CATEGORY_IDS, self._intern(_Interned.CATEGORIES, label.kind))
        for key, value in label.details.items():
            name = number(_ANNOTATION_NAME_ID, self._intern(_Interned.ANNOTATION_NAMES, key))
            if key in sizes:
                blank = blank_number(_ANNOTATION_INTEGER, key, sizes[key])
                fields += message(_TrackEvent.ANNOTATIONS, name + blank)
            elif isinstance(value, int):
                fields += message(
                    _TrackEvent.ANNOTATIONS, name + number(_ANNOTATION_INTEGER, value)
                )
            else:
                fields += message(
                    _TrackEvent.ANNOTATIONS, name + text(_ANNOTATION_STRING, str(value))
                )
        return fields

    def _event(self, time_size: int, type: int, track: int, fields: Template | bytes) -> Template:
        """Returns the template of an event's packet, with a blank for its time.

        It also defines the tracks and names that are new since the previous event.
        """
        tracks = self._new_tracks
        names = message(_Packet.INTERNED_DATA, self._new_names) if self._new_names else b""
        self._new_tracks = self._new_names = b""
        event = Template(number(_TrackEvent.TYPE, type) + number(_TrackEvent.TRACK, track), {})
        return tracks + _packet(
            blank_number(_Packet.TIMESTAMP, "time", time_size)
            + (_USES_INTERNED_NAMES + names)
            + message(_Packet.TRACK_EVENT, event + fields)
        )

    def _intern(self, kind: _Interned, name: str) -> int:
        if (kind, name) not in self._name_ids:
            self._name_ids[kind, name] = id = len(self._name_ids) + 1
            self._new_names += message(kind, number(1, id) + text(2, name))
        return self._name_ids[kind, name]

    def _lane(self, lane: Lane) -> int:
        if lane.number not in self._lanes:
            self._lanes.add(lane.number)
            parent = number(_Descriptor.PARENT, self._group(lane.process, lane.device))
            self._define_track(lane.number, text(_Descriptor.NAME, lane.name) + parent)
        return lane.number

    def _counter(self, series: Series) -> int:
        if series not in self._counters:
            self._counters[series] = _FIRST_COUNTER_ID + len(self._counters)
            parent = number(_Descriptor.PARENT, self._group(series.process, series.device))
            self._define_track(
                self._counters[series],
                text(_Descriptor.NAME, series.name) + parent + message(_Descriptor.COUNTER, b""),
            )
        return self._counters[series]

    def _group(self, process: int, device: int | None) -> int:
        """Returns the track of a process, or of one of its GPUs."""
        if (process, device) not in self._groups:
            if device is None:
                pid = self._profile.processes[process].state.pid
                pid = (
                    pid
                    if pid and 0 < pid < _FIRST_OWN_PID and pid not in self._pids
                    else _FIRST_OWN_PID + process
                )
                self._pids.add(pid)
                title = text(_PROCESS_NAME, process_title(self._profile, process))
                fields = message(_Descriptor.PROCESS, number(_PROCESS_PID, pid) + title)
            else:
                parent = self._group(process, None)
                fields = text(_Descriptor.NAME, f"GPU {device}") + number(
                    _Descriptor.PARENT, parent
                )
            self._groups[process, device] = _FIRST_GROUP_ID + len(self._groups)
            self._define_track(self._groups[process, device], fields)
        return self._groups[process, device]

    def _define_track(self, uuid: int, fields: bytes) -> None:
        descriptor = message(_Packet.TRACK_DESCRIPTOR, number(_Descriptor.UUID, uuid) + fields)
        self._new_tracks += _packet(descriptor)


def _packet(fields: Content) -> Content:
    return message(_TRACE_PACKET, _SEQUENCE + fields)
