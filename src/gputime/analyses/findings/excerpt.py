"""A few typical steps, kernel by kernel, for the rules that need the order of the work."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gputime.analyses.findings.subject import Subject
from gputime.frameworks.framework import KernelKind
from gputime.model.kernel_kinds import kernel_kind
from gputime.model.labels import WorkLabel
from gputime.model.origin_keys import ORIGIN_KEYS, origin_keys, origin_of
from gputime.model.origins import Origin
from gputime.model.slices import TimeSlice
from gputime.model.steps import Steps
from gputime.profile.columns import LARGEST

_FEWEST_PIECES, _MOST_PIECES = 1_500, 20_000
_MOST_STEPS = 20


class Piece(NamedTuple):
    """One kernel, copy or memset."""

    row: int
    start_ns: int
    end_ns: int
    ns: int  # without its wait for earlier work on its stream
    stream: int
    correlation: int
    launched_ns: int  # LARGEST if the call is not known
    label: WorkLabel
    stack: int
    origin: Origin

    @property
    def name(self) -> str:
        return self.label.name

    @property
    def kind(self) -> KernelKind | None:
        return kernel_kind(self.name) if self.label.kind == "kernel" else None


@dataclass(frozen=True)
class Excerpt:
    """Nothing is read until a rule asks for the pieces, which it does only if the totals look suspicious."""

    subject: Subject

    @cached_property
    def pieces(self) -> list[Piece]:
        """Returns the GPU's work in order of time."""
        process = self.subject.process.model
        time_slice = TimeSlice(process, *self._span)
        work, keys = time_slice.work, origin_keys(time_slice)
        rows = np.flatnonzero((work.devices == self.subject.time.device) & (work.ends < LARGEST))
        rows = rows[:_MOST_PIECES]
        labels, ranges = process.reader.work_labels, process.reader.range_labels.labels
        origin = cache(lambda *own: origin_of(process, own, ranges))
        numbers = (
            work.starts, work.ends, time_slice.elapsed_ns, work.streams, work.correlations,
            time_slice.launches.starts,
        )  # fmt: skip
        columns = (
            np.column_stack([each[rows] for each in numbers]).tolist(),
            [labels.labels[code] for code in work.labels[rows].tolist()],
            keys["stack"][rows].tolist(),
            [
                origin(*own)
                for own in zip(*(keys[key][rows].tolist() for key in ORIGIN_KEYS), strict=True)
            ],
        )
        return [
            Piece._make((row, *own, *rest))
            for row, (own, *rest) in enumerate(zip(*columns, strict=True))
        ]

    @cached_property
    def streams(self) -> list[list[Piece]]:
        """Returns each stream's work, without memsets, the setting up of weights, and autotuners' trials."""
        trials = set(self.subject.process.model.autotuner_stacks.tolist())
        streams = defaultdict(list)
        for each in self.pieces:
            if not (each.label.kind == "memset" or each.origin.is_set_up or each.stack in trials):
                streams[each.stream].append(each)
        return list(streams.values())

    @property
    def own_pieces(self) -> list[Piece]:
        return [each for stream in self.streams for each in stream]

    @property
    def _span(self) -> tuple[int, int]:
        count = max(1, self.subject.work.groups.total("count"))
        if steps := self.subject.steps:
            return _typical_steps(
                steps, min(_MOST_STEPS, -(-_FEWEST_PIECES * steps.count // count))
            )
        active = self.subject.span
        start_ns, end_ns = int(active.starts.min(initial=0)), int(active.ends.max(initial=0))
        if count <= _MOST_PIECES:
            return start_ns, end_ns + 1
        first_ns, last_ns = self.subject.profile.row(
            f"""SELECT quantile_disc(start_ns, 0.5 - {_MOST_PIECES / count / 2}),
                       quantile_disc(start_ns, 0.5 + {_MOST_PIECES / count / 2})
                FROM gpu_work WHERE coalesce(device, -1) = {self.subject.time.device}"""
        )
        return first_ns or start_ns, last_ns or end_ns


def _typical_steps(steps: Steps, wanted: int) -> tuple[int, int]:
    """Returns the span of that many counted steps in a row, or of fewer, whose time is nearest to the median."""
    counted_before = np.concatenate(([0], np.cumsum(steps.counted)))
    for length in range(min(wanted, steps.count), 0, -1):
        firsts = np.flatnonzero(counted_before[length:] - counted_before[:-length] == length)
        if len(firsts):
            break
    ns = steps.edges[firsts + length] - steps.edges[firsts]
    first = firsts[np.argsort(ns, kind="stable")[(len(ns) - 1) // 2]]
    return int(steps.edges[first]), int(steps.edges[first + length])
