"""Builds stacks for a trace's CUDA calls, from the ranges around them.

torch.profiler gives Python functions, modules and autograd nodes as ranges. Here they become frames,
like those that the collector records: a node's frame hangs under the stack of its forward operator.
"""

from collections import Counter, defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gputime.frameworks import pytorch
from gputime.importers.pytorch.events import Event
from gputime.profile.columns import LARGEST, Columns, Numbers, numbers, texts
from gputime.profile.nesting import OUTSIDE, Nesting

_NO_FRAME = _NO_NUMBER = -1
_DEEPEST = 500


class _Frame(NamedTuple):
    function: str
    file: str | None = None
    line: int | None = None
    kind: str | None = None
    instance: int | None = None


class _Spans(NamedTuple):
    threads: Numbers
    starts: Numbers
    ends: Numbers
    frames: Numbers
    sequences: Numbers
    forward_threads: Numbers  # in autograd's own numbering


class StackBuilder:
    """Takes one process's ranges as they come. Stacks can be asked for once all have come."""

    def __init__(self) -> None:
        self._frames: dict[_Frame, int] = {}
        self._layers: dict[str, int] = {}  # the instance of each module, by its range's name
        self._scopes: list[_Spans] = []
        self._forward_operators: list[_Spans] = []
        self._stacks: dict[tuple[int | None, int], int] = {}
        self._stack_of_scope: dict[int, int | None] = {OUTSIDE: None}

    def add(self, kind: str, events: list[Event], ranges: Columns) -> None:
        names = texts(ranges, "name")
        frames = np.array(
            [self._frame_number(kind, name or "") for name in names.values], np.int32
        )[names.codes]
        sequences = forward_threads = np.full(len(events), _NO_NUMBER, np.int8)
        if kind == "operator":
            sequences = _whole([each.args.sequence for each in events])
            forward_threads = _whole([each.args.forward_thread for each in events])
        threads, starts, ends = _placed(ranges, "thread", "start_ns", "end_ns")
        spans = _Spans(threads, starts, ends, frames, sequences, forward_threads)
        is_forward = (frames == _NO_FRAME) & (sequences != _NO_NUMBER) & (forward_threads <= 0)
        for kept, rows in (
            (self._scopes, frames != _NO_FRAME),
            (self._forward_operators, is_forward),
        ):
            if (rows := rows & (spans.ends < LARGEST)).any():
                kept.append(_Spans(*(column[rows] for column in spans)))

    def stacks_of(self, calls: Columns) -> Numbers | None:
        """Returns the stack of each call, masked where it has none. Returns None if no call has one."""
        if not self._scopes:
            return None
        scopes, of_call = np.unique(
            self._innermost(*_placed(calls, "thread", "start_ns")), return_inverse=True
        )
        stacks = np.array([self._stack(each) or 0 for each in scopes.tolist()], np.int64)[of_call]
        return np.ma.masked_equal(stacks, 0) if stacks.any() else None

    def frame_records(self) -> list[dict[str, Any]]:
        frames = list(self._frames)
        return [
            {"stack": stack, "parent": parent, **frames[frame]._asdict()}
            for (parent, frame), stack in self._stacks.items()
        ]

    def submodule_records(self) -> list[dict[str, Any]]:
        """A trace has no attribute names, so a module is called after its class and its place: `Linear_2`."""
        frames = list(self._frames)
        innermost: dict[int | None, int | None] = {None: None}
        siblings: defaultdict[tuple[int, str], set[int]] = defaultdict(set)
        for (parent, number), stack in self._stacks.items():  # parents come first
            frame, outer = frames[number], innermost[parent]
            innermost[stack] = outer if frame.instance is None else frame.instance
            if frame.instance is not None and outer is not None and outer != frame.instance:
                siblings[outer, frame.function].add(frame.instance)
        names = list(self._layers)  # which end in a number that counts the instances of a class

        def first_used(instance: int) -> tuple[int, str]:
            return len(names[instance]), names[instance]

        return [
            {"parent": parent, "instance": instance, "name": f"{type_}_{place}", "type": type_}
            for (parent, type_), instances in siblings.items()
            if len(instances) > 1
            for place, instance in enumerate(sorted(instances, key=first_used))
        ]

    def _frame_number(self, kind: str, name: str) -> int:
        if kind != "python":
            is_node, is_update = (
                name.startswith(each) for each in (pytorch.BACKWARD_RANGE, pytorch.OPTIMIZER_RANGE)
            )
            if not (is_node or is_update):
                return _NO_FRAME
            frame = _Frame(
                name.removeprefix(pytorch.BACKWARD_RANGE),
                kind="backward" if is_node else "optimizer",
            )
        elif layer := pytorch.LAYER_RANGE.fullmatch(name):
            frame = _Frame(
                layer["type"],
                kind="layer",
                instance=self._layers.setdefault(name, len(self._layers)),
            )
        elif code := pytorch.PYTHON_FUNCTION_RANGE.fullmatch(name):
            frame = _Frame(code["function"], code["file"], int(code["line"]))
        else:
            return _NO_FRAME
        return self._frames.setdefault(frame, len(self._frames))

    @cached_property
    def _all(self) -> _Spans:
        self._scopes = [_joined(self._scopes)]
        return self._scopes[0]

    @cached_property
    def _by_thread(self) -> list[tuple[int, Numbers, Nesting]]:
        scopes = self._all
        own_rows = (
            (thread, np.flatnonzero(scopes.threads == thread))
            for thread in np.unique(scopes.threads).tolist()
        )
        return [
            (thread, rows, Nesting(scopes.starts[rows], scopes.ends[rows]))
            for thread, rows in own_rows
        ]

    def _innermost(self, threads: Numbers, times: Numbers) -> Numbers:
        found = np.full(len(times), OUTSIDE)
        for thread, rows, nesting in self._by_thread:
            own = threads == thread
            found[own] = np.append(rows, OUTSIDE)[nesting.innermost(times[own])]
        return found

    @cached_property
    def _parents(self) -> Numbers:
        parents = np.full(len(self._all.starts), OUTSIDE)
        for _, rows, nesting in self._by_thread:
            parents[rows] = np.append(rows, OUTSIDE)[nesting.parents()]
        nodes = np.flatnonzero(self._all.sequences != _NO_NUMBER)
        if len(nodes) and self._forward_operators:
            operators = _joined(self._forward_operators)
            found = _forward_rows(operators, _Spans(*(column[nodes] for column in self._all)))
            around = np.append(self._innermost(operators.threads, operators.starts), OUTSIDE)
            parents[nodes] = around[found]
        return parents

    def _stack(self, scope: int) -> int | None:
        unknown: list[int] = []
        while scope not in self._stack_of_scope and len(unknown) < _DEEPEST:
            unknown.append(scope)
            scope = int(self._parents[scope])
        stack = self._stack_of_scope.get(scope)
        for each in reversed(unknown):
            stack = self._stacks.setdefault(
                (stack, int(self._all.frames[each])), len(self._stacks) + 1
            )
            self._stack_of_scope[each] = stack
        return stack


def _forward_rows(operators: _Spans, nodes: _Spans) -> Numbers:
    """Returns the operator that made each autograd node, or OUTSIDE.

    Each thread counts its own sequence numbers. Operators share a number until one of them makes a
    node, so the last one counts.
    """
    latest: defaultdict[int, dict[int, int]] = defaultdict(dict)
    order = np.argsort(operators.starts, kind="stable")
    for row, thread, sequence in zip(
        order.tolist(),
        operators.threads[order].tolist(),
        operators.sequences[order].tolist(),
        strict=True,
    ):
        latest[thread][sequence] = row
    found = np.full(len(nodes.starts), OUTSIDE)
    for forward_thread in np.unique(nodes.forward_threads).tolist():
        own = nodes.forward_threads == forward_thread
        sequences = nodes.sequences[own].tolist()
        matches = Counter(
            {thread: sum(map(known.__contains__, sequences)) for thread, known in latest.items()}
        )
        known = latest[matches.most_common(1)[0][0]]
        found[own] = [known.get(each, OUTSIDE) for each in sequences]
    return np.where(operators.starts[found] < nodes.starts, found, OUTSIDE)


def _joined(parts: list[_Spans]) -> _Spans:
    return _Spans(*map(np.concatenate, zip(*parts, strict=True)))


def _placed(columns: Columns, *names: str) -> list[Numbers]:
    return [np.ma.filled(numbers(columns, name), LARGEST) for name in names]


def _whole(values: list[Any]) -> Numbers:
    return np.array(
        [each if type(each) is int and 0 <= each < LARGEST else _NO_NUMBER for each in values],
        np.int64,
    )
