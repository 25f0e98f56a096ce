"""Folds a model's repeated blocks, and chooses how deep each row of the table of layers goes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gputime.analyses.origins.totals import Cost, OriginTotal
from gputime.model.layers import Layer

# `layers.3` and Flax's `Block_3` are one of a series, but `conv1` and `conv2` are names.
_NUMBERED = re.compile(r"(?:(?P<stem>.*)[._])?(?P<number>\d{1,9})")
# Blocks fold only if the costliest takes at most this many times as long as the cheapest.
_ALIKE = 1.5
_LARGE, _NEARLY_ALL = 1 / 3, 0.8


class Level(NamedTuple):
    """One element of a row's path: a layer, or several that were folded."""

    layer: Layer  # for several, without the number
    numbers: tuple[int, ...] = ()  # of the folded layers
    is_whole_series: bool = True


class LayerRow(NamedTuple):
    path: tuple[Level, ...]
    is_own_code: bool  # whether the layers inside it have rows of their own
    cost: Cost


@dataclass
class _Node:
    own: Cost = field(default_factory=Cost)
    children: dict[Level, "_Node"] = field(default_factory=lambda: defaultdict(_Node))

    @cached_property
    def total(self) -> Cost:
        return sum((each.total for each in self.children.values()), self.own)


def layer_rows(totals: Iterable[OriginTotal], unfold: bool) -> list[LayerRow]:
    """Returns rows that together hold the work of all layers once. `unfold` gives every layer its own."""
    root = _Node()
    for total in totals:
        node = root
        for layer in total.origin.layer:
            node = node.children[Level(layer)]
        node.own.add(total)
    root = root if unfold else _folded(root)
    return [
        row
        for level, model in root.children.items()
        for row in _rows(model, (level,), None if unfold else root.total.ns)
    ]


def _rows(node: _Node, path: tuple[Level, ...], all_ns: int | None) -> Iterator[LayerRow]:
    if not node.children or (all_ns is not None and not _is_worth_opening(node, len(path), all_ns)):
        yield LayerRow(path, False, node.total)
        return
    if node.own.pieces:
        yield LayerRow(path, True, node.own)
    for level, child in node.children.items():
        yield from _rows(child, (*path, level), all_ns)


def _is_worth_opening(node: _Node, depth: int, all_ns: int) -> bool:
    """A block that has only simple layers, such as attention, is the unit that people think in."""
    if 2 * node.own.ns > node.total.ns and depth > 1 and node.total.ns < all_ns:
        return False
    has_blocks = depth == 1 or any(each.children for each in node.children.values())
    return node.total.ns >= (_LARGE if has_blocks else _NEARLY_ALL) * all_ns


def _folded(node: _Node) -> _Node:
    children: dict[Level, _Node] = {}
    series: defaultdict[Layer, list[tuple[int, Level]]] = defaultdict(list)
    for level, child in node.children.items():
        if match := _NUMBERED.fullmatch(level.layer.name or ""):
            series[Layer(match["stem"], level.layer.type)].append((int(match["number"]), level))
        else:
            children[level] = child
    for layer, members in series.items():
        for alike in _by_cost(members, node):
            numbers, levels = zip(*sorted(alike), strict=True)
            level = Level(layer, numbers, len(alike) == len(members)) if alike[1:] else levels[0]
            children[level] = _merged([node.children[each] for each in levels])
    return _Node(node.own, {level: _folded(child) for level, child in children.items()})


def _by_cost(members: list[tuple[int, Level]], parent: _Node) -> Iterator[list[tuple[int, Level]]]:
    def ns(member: tuple[int, Level]) -> int:
        return parent.children[member[1]].total.ns

    rest = sorted(members, key=lambda each: (-ns(each), each[0]))
    while rest:
        count = sum(_ALIKE * ns(each) >= ns(rest[0]) for each in rest)
        yield rest[:count]
        rest = rest[count:]


def _merged(nodes: list[_Node]) -> _Node:
    if len(nodes) == 1:
        return nodes[0]
    alike = defaultdict(list)
    for node in nodes:
        for level, child in node.children.items():
            alike[level].append(child)
    return _Node(
        sum((each.own for each in nodes), Cost()),
        {level: _merged(each) for level, each in alike.items()},
    )
