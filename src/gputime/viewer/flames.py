"""The flame graphs: GPU time by the stack that launched it, and by the ranges around the launch."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from heapq import heappop, heappush
from itertools import islice
from typing import Any

import numpy as np

from gputime.analyses.origins.lines import launched_totals
from gputime.analyses.sweep.summary import Summary, summarise
from gputime.frameworks.framework import Phase
from gputime.model.events import Ranges
from gputime.model.ownership import owners_by_thread
from gputime.model.slices import each_slice
from gputime.model.source_lines import Place
from gputime.profile.columns import Numbers
from gputime.profile.profile import Profile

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

    def tree(self, name: str, least_ns: float) -> dict[str, Any]:
        """Returns the node as the page takes it, without descendants of `least_ns` or less."""
        largest_first = sorted(self.children.items(), key=lambda each: -each[1].ns)
        children = [
            node.tree(title, least_ns) for title, node in largest_first if node.ns > least_ns
        ]
        return {"name": name, "ns": self.ns, "children": children}


def flames(profile: Profile) -> dict[str, Any]:
    summary = summarise(profile)
    roots = {"lines": _by_line(summary), "ranges": _by_range(summary)}
    trees = {
        key: root.tree("All launched work", root.ns * _SMALLEST_SHARE)
        for key, root in roots.items()
    }
    return {key: tree for key, tree in trees.items() if tree["children"]}


def _by_line(summary: Summary) -> _Node:
    root, title = _Node(), cache(_title)
    for process, total in launched_totals(summary):
        origin = total.origin
        places = summary.model.sources.path(process, total.stack) or list(
            filter(None, [origin.line])
        )
        is_unplaced = origin.phase == Phase.BACKWARD and not places
        root.add(["backward pass"] if is_unplaced else map(title, places[-_DEEPEST:]), total.ns)
    return root


def _title(place: Place) -> str:
    return f"{place} {place.function or ''}".strip()


def _by_range(summary: Summary) -> _Node:
    root = _Node()
    for process in summary.model.processes():
        if not (process.profile.has("ranges") and process.profile.has("calls")):
            continue
        labels = process.reader.range_labels.labels
        ns_by_path: Counter[tuple[int, ...]] = Counter()
        for time_slice in each_slice(process):
            known = time_slice.launches.is_known
            launches, ns = time_slice.launches[known], time_slice.work.durations()[known]
            ns_by_path[()] += int(ns.sum())
            for rows, ranges in owners_by_thread(process, launches.starts, launches.threads):
                before = [0, *np.cumsum(ns[rows]).tolist()]
                for path, first, last in _paths(ranges, launches.starts[rows]):
                    ns_by_path[path] += before[last] - before[first]
                    ns_by_path[()] -= before[last] - before[first]
        for path, total_ns in ns_by_path.items():
            root.add((labels[code].name for code in path), total_ns)
    return root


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
