"""Compares what a step of two runs costs, and says where the difference comes from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, hypot, sqrt

import numpy as np

from gputime.analyses.diff.kernels import pair_names
from gputime.analyses.origins.breakdown import Grouper, Part
from gputime.analyses.origins.totals import OriginTotal, origin_totals
from gputime.analyses.report import Analysis, ReportOptions, analyse
from gputime.analyses.steps.scope import step_scope
from gputime.analyses.sweep.process_sweep import EVERYTHING
from gputime.analyses.sweep.summary import summarise
from gputime.analyses.time.accounting import idle_time
from gputime.frameworks.framework import Phase
from gputime.model.kernel_kinds import work_kind_name
from gputime.model.layers import Layer, LayerPath, without_numbers
from gputime.profile.profile import Profile

IDLE = "GPU idle"
_STANDARD_ERRORS = 3
_QUARTILES_APART = 1.349  # in standard deviations of a normal distribution
# A row is noise unless it changed by this share of the whole, and by that share of itself.
_OF_THE_WHOLE, _OF_ITSELF = 0.005, 0.03
_MOST_OF_THE_CHANGE = 0.8
_OTHER_UNIT, _SAME_WORK = 3, 1.25


@dataclass(frozen=True)
class StepSide:
    steps: int
    mean_ns: int
    stddev_ns: int


@dataclass(frozen=True)
class StepChange:
    old: StepSide
    new: StepSide
    change_ns: int
    change_percent: float
    margin_ns: int  # a smaller change could come from the spread between steps


@dataclass(frozen=True)
class MemoryChange:
    of: str  # tensors, or the device memory that the program took from the driver
    old_bytes: int
    new_bytes: int
    change_percent: float
    line: str | None  # that changed most


@dataclass(frozen=True)
class PartChange:
    name: str | None  # None for the work that has no layer, operator or line
    old_ns: int
    new_ns: int
    change_ns: int
    place: str | None = None


@dataclass(frozen=True)
class WorkChange:
    """One kernel or copy, or those that took each other's place at one origin."""

    old_names: list[str]
    new_names: list[str]
    origin: str | None
    old_ns: int
    new_ns: int
    change_ns: int
    old_calls: float
    new_calls: float


@dataclass(frozen=True)
class Story:
    """The parts and the work are for one step if `step` is not None, and else for the whole run."""

    step: StepChange | None
    has_other_steps: bool  # both have steps, but one side's is many of the other's
    memory: MemoryChange | None
    by: str
    parts: list[PartChange]
    work: list[WorkChange]


class Run:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.analysis: Analysis = analyse(profile, ReportOptions(compares_ranks=False))
        self._summary = summarise(profile, EVERYTHING)
        self.scope = step_scope(self._summary, None, None) if self.analysis.step else None

    @cached_property
    def in_steps(self) -> list[OriginTotal]:
        assert self.scope
        return list(origin_totals(self.scope.process.model, self.scope.tables.work))

    @cached_property
    def in_all(self) -> list[OriginTotal]:
        processes = self._summary.processes.values()
        return [total for each in processes for total in origin_totals(each.model, each.work)]

    @property
    def step(self) -> StepSide | None:
        steady = self.scope and self.scope.time.account.steady_state
        return (
            StepSide(steady.steady_steps, steady.mean_step_ns, steady.stddev_step_ns)
            if steady
            else None
        )


def tell_story(old: Run, new: Run, by: str | None) -> Story:
    has_other_steps = _are_other_units(old, new)
    step = None if has_other_steps else _step_change(old, new)
    sides = [
        Grouper(each.in_steps, each.step.steps)
        if step and each.step
        else Grouper(each.in_all, None)
        for each in (old, new)
    ]
    whole_ns = step.old.mean_ns if step else sum(each.elapsed_ns for each in old.in_all)
    by = by or next(
        (each for each in ("layer", "line") if all(side.by(each).rows for side in sides)), "kind"
    )
    if step and by == "operator" and old.scope and new.scope:  # which are known for only some steps
        rows = [each.breakdown(by, False, by_shape=False).rows for each in (old.scope, new.scope)]
        parts = list(_parts(*rows))
    else:
        parts = list(
            _layers(*sides) if by == "layer" else _parts(*(each.by(by).rows for each in sides))
        )
    if step and old.analysis.step and new.analysis.step:
        idle = (idle_time(each.parts) for each in (old.analysis.step, new.analysis.step))
        old_ns, new_ns = idle
        # With a busy GPU, any noise between the steps is in this row.
        parts += [PartChange(IDLE, old_ns, new_ns, new_ns - old_ns)] * (
            abs(new_ns - old_ns) > step.margin_ns
        )

    def stands_out(row: PartChange | WorkChange) -> bool:
        return abs(row.change_ns) > max(
            _OF_THE_WHOLE * whole_ns, _OF_ITSELF * max(row.old_ns, row.new_ns)
        )

    return Story(
        step,
        has_other_steps,
        _memory_change(old.analysis, new.analysis),
        by,
        sorted(filter(stands_out, parts), key=lambda each: (-abs(each.change_ns), each.name or "")),
        sorted(
            filter(stands_out, _work(*sides)),
            key=lambda each: (-abs(each.change_ns), each.old_names, each.new_names),
        ),
    )


def _are_other_units(old: Run, new: Run) -> bool:
    """A loop of launches that became a graph does the same work in far fewer, longer steps."""
    if not (old.step and new.step):
        return False
    fewer, more = sorted((old.step.steps, new.step.steps))
    least, most = sorted(sum(each.pieces for each in side.in_steps) for side in (old, new))
    return more >= _OTHER_UNIT * fewer and most <= _SAME_WORK * least


def _step_change(old: Run, new: Run) -> StepChange | None:
    """Stalls that recur are part of the step and not noise, so the spread is that of the middle half.

    A single slow step may be chance, or fall just inside one run and outside the other. So the
    margin also allows for one.
    """
    if not (old.scope and new.scope and old.step and new.step and old.step.mean_ns):
        return None
    times = [each.steps.durations[each.steps.counted] for each in (old.scope, new.scope)]
    errors = (
        np.ptp(np.percentile(each, [25, 75])) / _QUARTILES_APART / sqrt(len(each)) for each in times
    )
    margin_ns = _STANDARD_ERRORS * hypot(*errors) + max(
        (each.max() - each.mean()) / max(1, len(each) - 1) for each in times
    )
    change_ns = new.step.mean_ns - old.step.mean_ns
    return StepChange(
        old.step, new.step, change_ns, 100 * change_ns / old.step.mean_ns, ceil(margin_ns)
    )


def _memory_change(old: Analysis, new: Analysis) -> MemoryChange | None:
    has_tensors = bool(old.tensor_memory and new.tensor_memory)
    peaks = [
        max(
            [(each.peak_bytes, each.by_line) for each in side.tensor_memory]
            if has_tensors
            else [
                (each.peak_bytes, each.at_peak) for each in side.memory if each.memory == "device"
            ],
            key=lambda each: each[0],
            default=(0, []),
        )
        for side in (old, new)
    ]
    (old_bytes, old_holders), (new_bytes, new_holders) = peaks
    if not (old_bytes and new_bytes):
        return None
    changes = Counter({each.name: each.bytes for each in new_holders if each.file})
    changes.subtract({each.name: each.bytes for each in old_holders if each.file})
    change = new_bytes - old_bytes
    # An edit shifts the lines below it, and those then seem to change by their whole size.
    line = min(changes, key=lambda each: (abs(changes[each] - change), each), default=None)
    is_the_cause = line and change and abs(changes[line] - change) <= abs(change) / 2
    return MemoryChange(
        "tensors" if has_tensors else "device",
        old_bytes,
        new_bytes,
        100 * change / old_bytes,
        line if is_the_cause else None,
    )


def _parts(old: Sequence[Part], new: Sequence[Part]) -> Iterator[PartChange]:
    times: list[Counter[str | None]] = [Counter(), Counter()]
    for own, rows in zip(times, (old, new), strict=True):
        for row in rows:
            own[row.name] += row.gpu_ns
    for name in times[0].keys() | times[1].keys():
        yield PartChange(name, times[0][name], times[1][name], times[1][name] - times[0][name])


def _layers(old: Grouper, new: Grouper) -> Iterator[PartChange]:
    """A report folds layers by their cost, which differs between the two. So this folds them by name."""
    times: defaultdict[str | None, tuple[Counter[LayerPath], Counter[LayerPath]]] = defaultdict(
        lambda: (Counter(), Counter())
    )
    places: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    merged = _merged_with_parents(old, new)
    for number, side in enumerate((old, new)):
        for total in side.totals:
            path = total.origin.layer
            path = path[:-1] if path in merged else path
            folded = _layer_name(without_numbers(path)) or (
                "optimizer" if total.origin.phase == Phase.OPTIMIZER else None
            )
            times[folded][number][path] += total.elapsed_ns // (side.steps or 1)
            if side is new and total.origin.line:
                places[folded][str(total.origin.line)] += total.elapsed_ns
    for folded, (before, after) in times.items():
        name, old_ns, new_ns = _narrowed(before, after) or (folded, before.total(), after.total())
        place = next((line for line, _ in places[folded].most_common(1)), None)
        yield PartChange(name, old_ns, new_ns, new_ns - old_ns, place)


def _narrowed(old: Counter[LayerPath], new: Counter[LayerPath]) -> tuple[str, int, int] | None:
    """Returns the name and the two times of one layer or block that has most of the change, if any has."""
    change, paths = new.total() - old.total(), sorted(old.keys() | new.keys(), key=str)
    for depth in range(max(map(len, paths)), 0, -1):
        rows: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
        for path in paths:
            row = rows[_layer_name(path[:depth] + without_numbers(path[depth:])) or ""]
            row[0] += old[path]
            row[1] += new[path]
        name, (before, after) = max(rows.items(), key=lambda each: abs(each[1][1] - each[1][0]))
        if (
            abs(after - before) > _MOST_OF_THE_CHANGE * abs(change)
            and (after - before) * change > 0
        ):
            return name, before, after
    return None


def _merged_with_parents(old: Grouper, new: Grouper) -> set[LayerPath]:
    """Returns the layers whose work one side counts for their parent, as torch.compile's fused kernels make it do."""
    times: list[Counter[LayerPath]] = [Counter(), Counter()]
    for own, side in zip(times, (old, new), strict=True):
        for total in side.totals:
            own[total.origin.layer] += total.elapsed_ns // (side.steps or 1)
    merged = set()
    for finer, coarser in (times, times[::-1]):
        lacking = defaultdict(list)
        for path in finer.keys() - coarser.keys():
            lacking[path[:-1]].append(path)
        for parent, paths in lacking.items():
            if parent and coarser[parent] - finer[parent] > sum(map(finer.__getitem__, paths)) / 2:
                merged.update(paths)
    return merged


def _layer_name(path: Sequence[Layer]) -> str | None:
    """Returns a name such as `model.layers.*.mlp (LlamaMLP)`."""
    dotted = ".".join(each.name or each.type or "" for each in path[1:] or path)
    return (
        (dotted + f" ({path[-1].type})" * bool(path[-1].name and path[-1].type)) if path else None
    )


class _Work:
    """One side's time and calls by name, and the origin at which each name has most of its time."""

    def __init__(self, side: Grouper) -> None:
        self.ns: Counter[str] = Counter()
        self.pieces: Counter[str] = Counter()
        self.steps = side.steps or 1
        self._origins: defaultdict[str, Counter[tuple[str | None, str]]] = defaultdict(Counter)
        for total in side.totals:
            name, origin = total.label.name, total.origin
            self.ns[name] += total.elapsed_ns
            self.pieces[name] += total.pieces
            function = (origin.line.function or str(origin.line)) if origin.line else None
            where = origin.layer[-1].type or origin.layer[-1].name if origin.layer else function
            # With no origin, only kernels of one kind can be said to replace each other.
            self._origins[name][where, "" if where else work_kind_name(total.label.kind, name)] += (
                total.elapsed_ns
            )

    def origin_of(self, name: str) -> tuple[str | None, str]:
        return self._origins[name].most_common(1)[0][0]

    def totals(self, names: Sequence[str]) -> tuple[list[str], int, float]:
        ns, pieces = (sum(each[name] for name in names) for each in (self.ns, self.pieces))
        return (
            sorted(names, key=lambda name: (-self.ns[name], name)),
            ns // self.steps,
            pieces / self.steps,
        )


def _work(old_side: Grouper, new_side: Grouper) -> Iterator[WorkChange]:
    old, new = _Work(old_side), _Work(new_side)

    def change(
        old_names: Sequence[str], new_names: Sequence[str], origin: str | None
    ) -> WorkChange:
        (before, old_ns, old_calls), (after, new_ns, new_calls) = (
            old.totals(old_names),
            new.totals(new_names),
        )
        return WorkChange(
            before, after, origin, old_ns, new_ns, new_ns - old_ns, old_calls, new_calls
        )

    alone: defaultdict[tuple[str | None, str], tuple[list[str], list[str]]] = defaultdict(
        lambda: ([], [])
    )
    for before, after in pair_names(sorted(old.ns), sorted(new.ns)):
        if before and after:
            yield change([before], [after], None)
        elif before:
            alone[old.origin_of(before)][0].append(before)
        elif after:
            alone[new.origin_of(after)][1].append(after)
    for (origin, kind), (gone, come) in alone.items():
        if gone and come and kind != "other":
            yield change(gone, come, origin)
        else:
            yield from (change([each], [], origin) for each in gone)
            yield from (change([], [each], origin) for each in come)
