"""Groups GPU time by one aspect of its origin."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from gputime.analyses.origins.flops import FlopCount, OperatorFlops, OperatorKey
from gputime.analyses.origins.layer_tree import LayerRow, Level, layer_rows
from gputime.analyses.origins.totals import Cost, OriginTotal
from gputime.frameworks.framework import Phase
from gputime.frameworks.whose_code import package_of
from gputime.model.kernel_kinds import work_kind_name
from gputime.model.source_lines import Place
from gputime.units import file_name

ASPECTS = ("layer", "operator", "line", "phase", "kind")

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Part:
    """Times and counts are for one step, if the breakdown has steps."""

    name: str | None  # None for the work that has no layer, operator or line
    gpu_ns: int
    share: float | None
    count: float  # of kernels and copies
    forward_ns: int
    backward_ns: int
    place: Place | None  # the costliest line
    type: str | None = None  # a layer's class, unless that is in its name
    inputs: str | None = None
    flops_per_s: float | None = None
    share_of_peak: float | None = None
    package: str | None = None  # of `place`, if a file of the user's has the same name


@dataclass(frozen=True)
class Breakdown:
    by: str
    steps: int | None  # over how many it is the mean; None if it is the sum of the whole run
    rows: list[Part]


@dataclass(frozen=True)
class Grouper:
    totals: Sequence[OriginTotal]
    steps: int | None
    unfold: bool = False
    by_shape: bool = True  # whether an operator that has FLOPs gets a row for each of its shapes

    def by(self, aspect: str, flops: Sequence[FlopCount] = ()) -> Breakdown:
        """Returns the rows, costliest first. There are none if no work has that aspect."""
        groupings = {
            "layer": self._layers,
            "line": self._lines,
            "phase": self._phases,
            "kind": self._kinds,
        }
        rows = self._operators(flops) if aspect == "operator" else groupings[aspect]()
        all_ns = sum(each.gpu_ns for each in rows)
        rows = [replace(each, share=each.gpu_ns / all_ns if all_ns else None) for each in rows]
        rows.sort(key=lambda row: (-row.gpu_ns, row.name or "", row.inputs or "", str(row.place)))
        return Breakdown(aspect, self.steps, rows if any(each.name for each in rows) else [])

    def _layers(self) -> list[Part]:
        if not (
            rows := layer_rows((each for each in self.totals if each.origin.layer), self.unfold)
        ):
            return []
        outside = self._costs(
            lambda each: each.origin.phase == Phase.OPTIMIZER or each.origin.line,
            [each for each in self.totals if not each.origin.layer],
        )
        parts = [
            self._part("optimizer" if key is True else None, cost) for key, cost in outside.items()
        ]
        own_files = {each.origin.line.file for each in self.totals if each.origin.line}
        own_names = set(map(file_name, own_files))
        for row, name in zip(rows, _row_names(rows), strict=True):
            layer = row.path[-1].layer
            is_said = (layer.type or "") in name.rpartition(">")[2]
            part = replace(self._part(name, row.cost), type=None if is_said else layer.type)
            if (
                part.place
                and part.place.file not in own_files
                and file_name(part.place.file) in own_names
            ):
                part = replace(part, package=package_of(part.place.file))
            parts.append(part)
        return parts

    def _lines(self) -> list[Part]:
        costs = self._costs(
            lambda each: (self.unfold and each.origin.library_line) or each.origin.line
        )
        return [
            replace(self._part(str(line) if line else None, cost), place=line)
            for line, cost in costs.items()
        ]

    def _phases(self) -> list[Part]:
        return [
            self._part(*each) for each in self._costs(lambda each: each.origin.phase.value).items()
        ]

    def _kinds(self) -> list[Part]:
        costs = self._costs(lambda each: work_kind_name(each.label.kind, each.label.name))
        return [self._part(*each) for each in costs.items()]

    def _operators(self, counts: Sequence[FlopCount]) -> list[Part]:
        flops: defaultdict[OperatorKey, list[OperatorFlops]] = defaultdict(list)
        for count in counts:
            for key, each in count.operators.items():
                flops[key].append(each)

        def row_of(total: OriginTotal) -> OperatorKey:
            key = total.origin.operator, total.origin.inputs
            return key if self.unfold or (self.by_shape and key in flops) else (key[0], None)

        # For each row, the work that has FLOPs: its time, its FLOPs, and its time at the GPU's peak.
        sums: defaultdict[OperatorKey, list[float]] = defaultdict(lambda: [0, 0, 0])
        for total in self.totals:
            own = flops.get((total.origin.operator, total.origin.inputs), [])
            if ns := sum(each.ns for each in own):
                done, row = (
                    sum(each.flops for each in own) * total.elapsed_ns / ns,
                    sums[row_of(total)],
                )
                row[0] += total.elapsed_ns
                row[1] += done
                row[2] += done * 1e9 / (own[0].peak_flops_per_s or math.nan)
        rows = []
        for key, cost in self._costs(row_of).items():
            part = replace(self._part(key[0], cost), inputs=key[1] or None)
            busy_ns, done, at_peak_ns = sums[key]
            if busy_ns:
                share = None if math.isnan(at_peak_ns) else at_peak_ns / busy_ns
                part = replace(part, flops_per_s=done * 1e9 / busy_ns, share_of_peak=share)
            rows.append(part)
        return rows

    def _costs(
        self, key_of: Callable[[OriginTotal], _Key], totals: Sequence[OriginTotal] | None = None
    ) -> Mapping[_Key, Cost]:
        costs: defaultdict[_Key, Cost] = defaultdict(Cost)
        for total in self.totals if totals is None else totals:
            costs[key_of(total)].add(total)
        return costs

    def _part(self, name: str | None, cost: Cost) -> Part:
        steps = self.steps or 1
        return Part(
            name,
            cost.ns // steps,
            None,
            cost.pieces / steps,
            cost.phases[Phase.FORWARD] // steps,
            cost.phases[Phase.BACKWARD] // steps,
            cost.main_line(),
        )


def _row_names(rows: Sequence[LayerRow]) -> list[str]:
    """Returns names such as `LlamaDecoderLayer ×6 > mlp`, without the outer layers that add nothing."""
    has_one_model = len({row.path[0] for row in rows}) == 1

    def name(row: LayerRow, first: int) -> str:
        return (
            " > ".join(map(_level_name, row.path[first:] or row.path)) + " itself" * row.is_own_code
        )

    def first_folded(row: LayerRow) -> int:
        return next(
            (place for place, level in enumerate(row.path) if level.numbers and level.layer.type), 1
        )

    short = [name(row, first_folded(row)) for row in rows]
    # An encoder and a decoder may be made of the same blocks, and so may `layer1` and `layer2`.
    holders = {row.path[: first_folded(row)] for row in rows if first_folded(row) > 1}
    stages = {
        row.path[: len(holder)]
        for holder in holders
        for row in rows
        if _without_digits(row.path[: len(holder)]) == _without_digits(holder)
    }
    is_clear = has_one_model and len(stages) < 2
    return (
        short
        if is_clear and len(set(short)) == len(short)
        else [name(row, has_one_model) for row in rows]
    )


def _without_digits(path: Sequence[Level]) -> list[str]:
    return [(each.layer.name or "").rstrip("0123456789") for each in path]


def _level_name(level: Level) -> str:
    layer, numbers, is_whole_series = level
    if not numbers:
        return layer.name or layer.type or ""
    some = ", ".join([*map(str, numbers[:3]), *["…"] * (len(numbers) > 3)])
    return f"{layer.type or layer.name or 'layer'} ×{len(numbers)}" + f" [{some}]" * (
        not is_whole_series
    )
