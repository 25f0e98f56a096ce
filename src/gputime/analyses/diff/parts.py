"""Compares the GPU time of two runs by layer, or by any other grouping of a report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gputime.analyses.origins.breakdown import Grouper, Part
from gputime.frameworks.framework import Phase
from gputime.model.layers import Layer, LayerPath, without_numbers

_MOST_OF_THE_CHANGE = 0.8


@dataclass(frozen=True)
class PartChange:
    name: str | None  # None for the work that has no layer, operator or line
    old_ns: int
    new_ns: int
    change_ns: int
    place: str | None = None


def part_changes(old: Sequence[Part], new: Sequence[Part]) -> Iterator[PartChange]:
    times: list[Counter[str | None]] = [Counter(), Counter()]
    for own, rows in zip(times, (old, new), strict=True):
        for row in rows:
            own[row.name] += row.gpu_ns
    for name in times[0].keys() | times[1].keys():
        yield PartChange(name, times[0][name], times[1][name], times[1][name] - times[0][name])


def layer_changes(old: Grouper, new: Grouper) -> Iterator[PartChange]:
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
