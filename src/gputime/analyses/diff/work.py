"""Compares the kernels and copies of two runs, and pairs those that replaced each other."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gputime.analyses.diff.kernels import pair_names
from gputime.analyses.origins.breakdown import Grouper
from gputime.model.kernel_kinds import work_kind_name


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


def work_changes(old_side: Grouper, new_side: Grouper) -> Iterator[WorkChange]:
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
