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

from gputime.model.arrays import first_rows, number_groups, rows_with, sums_in_groups
from gputime.model.events import NONE, CallKind, Rows, Work
from gputime.model.labels import WorkLabel
from gputime.model.landmarks import is_compilation
from gputime.model.launches import Launches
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
        sums = {
            name: sums_in_groups(groups, count, getattr(self, name))
            for name in ("launches", "pieces", "ns")
        }
        return replace(self[first_rows(groups, count)], **sums)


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
        rows, is_launch = _counted_rows(time_slice)
        work, launches = time_slice.work[rows], time_slice.launches[rows]
        nodes, is_graph = work.nodes, launches.kinds == CallKind.GRAPH
        if (nodes != NONE).any():
            # Which of a graph's nodes starts first can vary, so the graph is known by its id.
            # With no call to hold them together, nodes that have no number are known by their names.
            is_unnumbered = ~launches.is_known & (nodes & 0xFFFFFFFF == 0)
            nodes = np.where(is_graph, nodes >> 32, np.where(is_unnumbered, NONE, nodes))
        # Work that is alike is added up first, so that the rest is done once for each group.
        groups, count = number_groups(
            [work.labels, nodes, launches.stacks, work.devices, is_launch]
        )
        firsts = first_rows(groups, count)
        labels, pieces = time_slice.process.reader.work_labels, np.bincount(groups, minlength=count)
        names = labels.column(_name_id, np.int64)[work.labels[firsts]]
        names = np.where(nodes[firsts] == NONE, names, nodes[firsts])
        names = np.where(is_launch[firsts], names, NONE)
        ids = _mixed(names, launches.stacks[firsts], work.devices[firsts])
        sites = Sites(
            ids,
            launches.stacks[firsts],
            is_graph[firsts],
            pieces * is_launch[firsts],
            pieces,
            sums_in_groups(groups, count, work.ends - work.starts),
            labels.ids[work.labels[firsts]],
            np.cumsum(is_launch)[firsts] - 1,
            work.starts[firsts],
            _cpu_starts(time_slice, work[firsts], launches[firsts]),
        )[np.argsort(firsts)].summed()
        codes = rows_with(sites.ids, ids).astype(_code_type(len(sites)))[groups[is_launch]]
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
    rows[rows] = is_launch
    work = time_slice.work[rows]
    cpu_starts = np.maximum.accumulate(_cpu_starts(time_slice, work, time_slice.launches[rows]))
    return Moments(np.arange(len(work)), work.starts, cpu_starts)


def _counted_rows(time_slice: TimeSlice) -> tuple[Numbers, Numbers]:
    """Returns whether each row of work counts, and whether each that does is the first of its launch."""
    process, work, launches = time_slice.process, time_slice.work, time_slice.launches
    counts = (work.ends < LARGEST) & ~process.reader.work_labels.column(_is_migration)[work.labels]
    if len(process.autotuner_stacks):
        counts &= ~np.isin(launches.stacks, process.autotuner_stacks)
    ranges = time_slice.running_ranges
    if len(compiling := ranges[process.reader.range_labels.column(is_compilation)[ranges.labels]]):
        counts &= ~compiling.union().contains(work.starts)
    return counts, (launches.is_first | ~launches.is_known)[counts]


def _cpu_starts(time_slice: TimeSlice, work: Work, launches: Launches) -> Numbers:
    """Work with no call counts as launched long ago, or at its own start if there are no calls at all."""
    if not time_slice.process.profile.has("calls"):
        return work.starts
    return np.where(launches.is_known, launches.starts, -LARGEST)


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
