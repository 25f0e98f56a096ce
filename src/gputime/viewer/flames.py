"""The flame graphs: GPU time by layer, by the stack that launched it, and by the ranges around the launch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from heapq import heappop, heappush
from itertools import islice
from typing import Any

import numpy as np

from gputime.frameworks.framework import Phase
from gputime.model.events import NONE, Ranges
from gputime.model.groups import Groups
from gputime.model.kernel_kinds import work_kind_name
from gputime.model.ownership import owners_by_thread
from gputime.model.run import ProcessModel
from gputime.model.slices import TimeSlice, each_slice
from gputime.model.source_lines import Place
from gputime.profile.columns import Numbers
from gputime.profile.profile import Profile
from gputime.symbols.spelling import bare_name
from gputime.viewer.origins import reported_totals
from gputime.viewer.steps import scope_of, summary_of

_SMALLEST_SHARE, _DEEPEST = 1e-4, 64


@dataclass(slots=True)
class _Node:
    ns: int = 0
    children: dict[str, "_Node"] = field(default_factory=dict)

    def child(self, name: str) -> "_Node":
        if name not in self.children:
            self.children[name] = _Node()
        return self.children[name]

    def add(self, path: Iterable[str], ns: int) -> None:
        """Adds time to this node and to every node along a path below it."""
        node = self
        for name in path:
            node.ns += ns
            node = node.child(name)
        node.ns += ns

    def tree(self, name: str, least_ns: float, steps: int) -> dict[str, Any]:
        """Returns the node as the page takes it, without descendants of `least_ns` or less."""
        largest_first = sorted(self.children.items(), key=lambda each: -each[1].ns)
        children = [
            node.tree(title, least_ns, steps) for title, node in largest_first if node.ns > least_ns
        ]
        return {"name": name, "ns": self.ns // steps, "children": children}


def flames(profile: Profile, per_step: bool = True, with_idle: bool = False) -> dict[str, Any]:
    """Returns the trees that have any branch, by what they group by. Like the report, they are about a steady step."""
    summary = summary_of(profile)
    scope = scope_of(summary) if per_step else None
    roots = {"layer": _Node(), "source line": _Node(), "range": _Node(), "kernel": _Node()}
    title, short = cache(_title), cache(bare_name)
    has_layers = False
    for process, total in reported_totals(summary, scope):
        origin, name = total.origin, short(total.label.name)
        has_layers |= bool(origin.layer)
        roots["layer"].add([origin.phase.value, *map(str, origin.layer), name], total.elapsed_ns)
        roots["kernel"].add(
            [work_kind_name(total.label.kind, total.label.name), name], total.elapsed_ns
        )
        places = summary.model.sources.path(process, total.stack) or list(
            filter(None, [origin.line])
        )
        phase = ["backward pass"] * (origin.phase == Phase.BACKWARD)
        roots["source line"].add([*phase, *map(title, places[-_DEEPEST:])], total.elapsed_ns)
    for each in [scope.process] if scope else summary.processes.values():
        if each.model.profile.has("calls") and (each.ranges.labels or each.ranges.captured):
            for time_slice in each_slice(each.model):
                part = (
                    time_slice.only(scope.steps.on_gpu, scope.steps.on_cpu) if scope else time_slice
                )
                _add_ranges(roots["range"], each.model, part)
    if not has_layers:
        del roots["layer"]
    name, steps = ("A step's GPU work", scope.steps.count) if scope else ("All GPU work", 1)
    if with_idle and scope and (steady := scope.time.account.steady_state):
        name, parts = "A step", steady.parts
        for root in (each for each in roots.values() if each.children):
            root.add(
                ["(the GPU is idle)"],
                sum(ns for part, ns in parts.items() if part.startswith("idle")),
            )
    trees = {key: root.tree(name, root.ns * _SMALLEST_SHARE, steps) for key, root in roots.items()}
    return {key: tree for key, tree in trees.items() if tree["children"]}


def _title(place: Place) -> str:
    return f"{place} {place.function or ''}".strip()


def _add_ranges(root: _Node, process: ProcessModel, time_slice: TimeSlice) -> None:
    """A graph's node is inside the ranges around its launch, and then inside those around its capture."""
    known = time_slice.launches.is_known
    launches, ns, stacks = (
        time_slice.launches[known],
        time_slice.elapsed_ns[known],
        time_slice.work.stacks[known],
    )
    paths: dict[tuple[int, ...], int] = {(): 0}
    path_of = np.zeros(len(ns), np.int64)
    for rows, ranges in owners_by_thread(process, launches.starts, launches.threads):
        for path, first, last in _paths(ranges, launches.starts[rows]):
            path_of[rows[first:last]] = paths.setdefault(path, len(paths))
    labels = process.reader.range_labels.labels
    names = [[labels[code].name for code in path] for path in paths]
    sums = Groups.of({"path": path_of, "stack": stacks}, {"ns": ns})
    for number, stack, own_ns in sums.rows("path", "stack", "ns"):
        captured = process.origins.captured_ranges(stack) if stack != NONE else ()
        root.add([*names[number], *(each.name for each in captured)], own_ns)


def _paths(ranges: Ranges, times: Numbers) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """Cuts the launches at these sorted times into runs that have the same ranges around them.

    Yields the ranges' labels, outermost first, and the run's first row and the row after its last.
    """
    ranges = ranges[np.lexsort((-ranges.ends, ranges.starts))]
    firsts, lasts = np.searchsorted(times, ranges.starts), np.searchsorted(times, ranges.ends)
    kept = firsts < lasts
    rows = zip(
        firsts[kept].tolist(), lasts[kept].tolist(), ranges.labels[kept].tolist(), strict=True
    )
    around: dict[int, int] = {}  # the labels of the open ranges, in the order of their starts
    endings: list[tuple[int, int]] = []
    row = 0
    for number, (first, last, label) in enumerate([*rows, (len(times), len(times), 0)]):
        while endings and row < first:
            until = min(endings[0][0], first)
            yield tuple(islice(around.values(), _DEEPEST)), row, until
            row = until
            while endings and endings[0][0] <= row:
                del around[heappop(endings)[1]]
        row, around[number] = first, label
        heappush(endings, (last, number))
