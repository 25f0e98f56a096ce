"""The flame graphs: GPU time by the stack that launched it, and by the ranges around the launch."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from gputime.analyses.arrays import sums_between
from gputime.analyses.launches import RANGE_NAME, backward_threads, launch_slices, total_launches
from gputime.analyses.source_lines import Place, SourceMap
from gputime.profile.columns import LARGEST, Numbers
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
    roots = {"lines": _by_line(profile), "ranges": _by_range(profile)}
    trees = {
        key: root.tree("All launched work", root.ns * _SMALLEST_SHARE)
        for key, root in roots.items()
    }
    return {key: tree for key, tree in trees.items() if tree["children"]}


def _by_line(profile: Profile) -> _Node:
    root, sources = _Node(), SourceMap(profile)
    title = cache(_title)
    for origin, ns in total_launches(profile).gpu_ns_by_origin.items():
        places = (
            [origin.function] if origin.function else sources.path(origin.process, origin.stack)
        )
        names = map(title, places[-_DEEPEST:])
        root.add(["backward thread", *names] if origin.backward else names, ns)
    return root


def _title(place: Place) -> str:
    return f"{place} {place.function or ''}".strip()


def _by_range(profile: Profile) -> _Node:
    root = _Node()
    for _, process in profile.each_process():
        if not (process.has("ranges") and process.has("calls")):
            continue
        spans = _nested_ranges(process, root)
        launchers = _launching_threads(process, spans)
        for launches in launch_slices(process):
            root.ns += int(launches.gpu_ns.sum())
            for thread, (nodes, starts, ends) in spans.items():
                owned = np.isin(launches.threads, launchers[thread])
                sums = sums_between(launches.starts[owned], launches.gpu_ns[owned], starts, ends)
                for row in np.flatnonzero(sums).tolist():
                    nodes[row].ns += int(sums[row])
    return root


def _launching_threads(process: Profile, with_ranges: Collection[int]) -> dict[int, list[int]]:
    """Returns, for each thread that has ranges, the threads whose launches those ranges own.

    The main thread's ranges also own the launches of a backward thread that has no ranges itself.
    """
    pid = process.only_process.state.pid
    backward = [each for each in backward_threads(process) if each not in with_ranges]
    return {thread: [thread, *backward] if thread == pid else [thread] for thread in with_ranges}


def _nested_ranges(
    process: Profile, root: _Node
) -> dict[int, tuple[list[_Node], Numbers, Numbers]]:
    """Adds the ranges to the tree, and returns their nodes, starts and ends for each thread.

    A range that outlasts its parent is cut at the parent's end.
    """
    by_thread: dict[int, list[tuple[_Node, int, int]]] = {}
    around: list[tuple[_Node, int]] = []
    for thread, name, start_ns, end_ns in process.stream(
        f"""SELECT coalesce(thread, -1), {RANGE_NAME}, start_ns, coalesce(end_ns, {LARGEST}) FROM ranges
            WHERE kind NOT IN ('mark', 'python') AND start_ns NOT NULL ORDER BY 1, 3, 4 DESC"""
    ).rows:
        while around and (thread not in by_thread or around[-1][1] <= start_ns):
            around.pop()
        parent, limit_ns = around[-1] if around else (root, LARGEST)
        if len(around) < _DEEPEST:
            around.append((parent.child(name), min(end_ns, limit_ns)))
            by_thread.setdefault(thread, []).append((around[-1][0], start_ns, around[-1][1]))
    columns = {thread: list(zip(*rows, strict=True)) for thread, rows in by_thread.items()}
    return {
        thread: (list(nodes), np.array(starts), np.array(ends))
        for thread, (nodes, starts, ends) in columns.items()
    }
