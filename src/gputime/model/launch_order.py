"""The launches of a process as a sequence of sites, in the order in which their work started.

A site is what makes two launches the same one of a loop: the stack, the kernel's name and the GPU. A
graph's launch is one element of the sequence, however many nodes it has.
"""

import zlib
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from gputime.model.arrays import number_groups, rows_with, sums_in_groups
from gputime.model.events import NONE, CallKind, Rows
from gputime.model.labels import WorkLabel
from gputime.model.landmarks import is_compilation
from gputime.model.slices import TimeSlice
from gputime.profile.columns import LARGEST, Numbers

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Sites(Rows, frozen=True):
    """A row for each site, sorted by id. The later nodes of graphs have a row too, with no launches."""

    ids: Numbers
    stacks: Numbers
    is_graph: Numbers
    launches: Numbers
    pieces: Numbers  # of GPU work
    ns: Numbers
    # These describe its first launch.
    labels: Numbers  # by id
    positions: Numbers
    starts: Numbers
    cpu_starts: Numbers

    def summed(self) -> Self:
        groups, count = number_groups([self.ids])
        firsts = np.empty(count, np.int64)
        firsts[groups[::-1]] = np.arange(len(groups) - 1, -1, -1)
        sums = {
            name: sums_in_groups(groups, count, getattr(self, name))
            for name in ("launches", "pieces", "ns")
        }
        return replace(self[firsts], **sums)


class Moments(Rows, frozen=True):
    """When some launches' work started, and when the CPU had made them and all the earlier ones."""

    positions: Numbers  # in the slice's sequence
    starts: Numbers
    cpu_starts: Numbers


class Piece(Struct, frozen=True):
    """One slice's part of the sequence. A loop compresses it to almost nothing."""

    length: int
    ids: Numbers
    packed: bytes  # for each launch, a position in `ids`

    def codes(self) -> Numbers:
        return np.frombuffer(zlib.decompress(self.packed), _code_type(len(self.ids)))


class LaunchOrder(Struct, frozen=True):
    """A reducer. It leaves out the trial runs of autotuners, which repeat but are no steps."""

    sites: Sites
    pieces: list[Piece]  # one for each slice

    @classmethod
    def of(cls, time_slice: TimeSlice) -> Self:
        work, launches = time_slice.work, time_slice.launches
        rows, is_launch = _counted_rows(time_slice)
        names = time_slice.process.reader.work_labels.column(_name_id, np.int64)[work.labels[rows]]
        nodes, is_graph = work.nodes[rows], launches.kinds[rows] == CallKind.GRAPH
        if (nodes != NONE).any() or is_graph.any():
            # Which of a graph's nodes starts first can vary, so the graph is known by its id.
            names = np.where(nodes == NONE, names, np.where(is_graph, nodes >> 32, nodes))
        names = np.where(is_launch, names, NONE)
        ids = _mixed(names, launches.stacks[rows], work.devices[rows])
        cpu_starts = _cpu_starts(time_slice, rows)
        sites = Sites(
            ids,
            launches.stacks[rows],
            is_graph,
            is_launch,
            np.ones(len(rows), np.int8),
            work.ends[rows] - work.starts[rows],
            time_slice.process.reader.work_labels.ids[work.labels[rows]],
            np.cumsum(is_launch) - 1,
            work.starts[rows],
            cpu_starts,
        ).summed()
        codes = rows_with(sites.ids, ids[is_launch]).astype(_code_type(len(sites)))
        return cls(sites, [Piece(len(codes), sites.ids, zlib.compress(codes.tobytes(), 1))])

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        shifted, before = [], 0
        for each in parts:
            shifted.append(replace(each.sites, positions=each.sites.positions + before))
            before += len(each)
        return cls(
            Sites.joined(shifted).summed(), [piece for each in parts for piece in each.pieces]
        )

    def __len__(self) -> int:
        return sum(each.length for each in self.pieces)

    def between(self, first: int, last: int) -> Numbers:
        """Returns the row in `sites` of each launch from position `first` up to `last`."""
        return np.concatenate(
            [np.empty(0, np.int64)]
            + [
                rows_with(self.sites.ids, piece.ids)[
                    piece.codes()[max(0, first - before) : last - before]
                ]
                for before, piece in self._placed()
                if before < last and before + piece.length > first
            ]
        )

    def positions_of(self, is_wanted: Numbers) -> Numbers:
        """Returns the position of each launch of some sites. `is_wanted` has a value for each site."""
        found = [np.empty(0, np.int64)]
        for before, piece in self._placed():
            if (own := is_wanted[rows_with(self.sites.ids, piece.ids)]).any():
                found.append(before + np.flatnonzero(own[piece.codes()]))
        return np.concatenate(found)

    def _placed(self) -> Iterator[tuple[int, Piece]]:
        before = 0
        for piece in self.pieces:
            yield before, piece
            before += piece.length


def moments_of(time_slice: TimeSlice) -> Moments:
    """Returns the times of every launch in the slice's part of the sequence."""
    rows, is_launch = _counted_rows(time_slice)
    rows = rows[is_launch]
    cpu_starts = np.maximum.accumulate(_cpu_starts(time_slice, rows))
    return Moments(np.arange(len(rows)), time_slice.work.starts[rows], cpu_starts)


def _counted_rows(time_slice: TimeSlice) -> tuple[Numbers, Numbers]:
    """Returns the rows of the work that counts, and whether each is the first of its launch."""
    process, work, launches = time_slice.process, time_slice.work, time_slice.launches
    counts = (work.ends < LARGEST) & ~process.reader.work_labels.column(_is_migration)[work.labels]
    if len(process.autotuner_stacks):
        counts &= ~np.isin(launches.stacks, process.autotuner_stacks)
    ranges = time_slice.running_ranges
    if len(compiling := ranges[process.reader.range_labels.column(is_compilation)[ranges.labels]]):
        counts &= ~compiling.union().contains(work.starts)
    rows = np.flatnonzero(counts)
    return rows, (launches.is_first | ~launches.is_known)[rows]


def _cpu_starts(time_slice: TimeSlice, rows: Numbers) -> Numbers:
    """Work with no call counts as launched long ago, or at its own start if there are no calls at all."""
    if not time_slice.process.profile.has("calls"):
        return np.asarray(time_slice.work.starts[rows])
    starts = time_slice.launches.starts[rows]
    return np.where(starts < LARGEST, starts, -LARGEST)


def _mixed(*columns: Numbers) -> Numbers:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed = (mixed ^ column.astype(np.int64).view(np.uint64)) * _MIXER
        mixed ^= mixed >> np.uint64(29)
    return (mixed >> np.uint64(2)).view(np.int64)


def _code_type(sites: int) -> str:
    return "<u2" if sites <= 1 << 16 else "<u4"


def _name_id(label: WorkLabel) -> int:
    return int.from_bytes(blake2b(label.name.encode(errors="replace"), digest_size=7).digest())


def _is_migration(label: WorkLabel) -> bool:
    return label.is_migration
