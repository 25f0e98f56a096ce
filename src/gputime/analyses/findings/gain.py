"""Projects what a step gains if some of its kernels get faster.

Faster kernels gain nothing while the GPU waits for the CPU. So the excerpt is replayed with the new
times, as `--what-if` does, and the CPU's own time is a floor.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gputime.analyses.findings.excerpt import Excerpt, Piece
from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import CommonFields, Subject
from gputime.analyses.what_if.replay import replay
from gputime.frameworks.whose_code import holds_models
from gputime.model.events import CallKind
from gputime.model.groups import Span
from gputime.model.intervals import Intervals
from gputime.model.kernel_kinds import kernel_kind
from gputime.model.launch_stream import Call, Work, calls_sql, launches_of
from gputime.model.source_lines import Place
from gputime.profile.columns import LARGEST

_UNBLOCKED_CALL_NS = 20_000
_NEARLY_ALL, _MOSTLY_BUSY, _MOST, _NOTABLE = 0.95, 0.85, 0.6, 0.15
_SURELY_SAVED = 0.9  # of the least saving, since steps also vary from run to run
_PERHAPS_LEFT = 0.93  # of the shortest step, since a fix also removes small kernels beside the flaw


class SpeedUp(NamedTuple):
    """Some work, and how many times as fast the fix makes it."""

    pieces: Sequence[Piece]
    least: float
    most: float
    merges_launches: bool = False


@dataclass(frozen=True, kw_only=True)
class SlowKernels(Flaw):
    kernels: int
    kernel_ns: int
    layers: tuple[str, ...]  # the one or two that hold most of the time
    is_all_in_layers: bool
    model_line: Place | None  # in a package such as transformers


class SlowKernelFields(CommonFields):
    step_after_fix_ns: tuple[int, int] | None
    kernels: int
    kernel_ns: int
    layers: tuple[str, ...]
    is_all_in_layers: bool
    model_line: Place | None


def weigh(
    excerpt: Excerpt, speed_ups: Sequence[SpeedUp], is_known: bool = True
) -> SlowKernelFields | None:
    """Returns the fields of the flaw, or None if the fix would gain too little.

    Without `is_known` the speed-ups are only a guess, and no step is projected.
    """
    subject, pieces = excerpt.subject, [piece for each in speed_ups for piece in each.pieces]
    # Names, grids and even stacks vary with the shapes, so the excerpt stands for all work of the same kinds.
    kinds = {each.kind for each in pieces if each.kind}
    if not (seen_ns := sum(each.ns for each in excerpt.pieces if each.kind in kinds)):
        return None
    alike = subject.work.where(
        lambda label: label.kind == "kernel" and kernel_kind(label.name) in kinds
    )
    scale = alike.groups.total("elapsed_ns") / seen_ns
    least, most = (scale * _kernel_time_saved(speed_ups, at_best) for at_best in (False, True))
    if not subject.matters((least + most) / 2):
        return None
    stake_ns, after = (least + most) / 2, None
    if calls := _calls(excerpt):
        stake_ns, after = _project(excerpt, calls, speed_ups, scale)
    elif not subject.profile.has("metrics"):  # whose gaps are its own
        stake_ns *= subject.busy_ns / max(1, subject.time.active_ns)
    if not subject.matters(stake_ns):
        return None
    layers = _main_layers(pieces)
    longest = max(pieces, key=lambda each: (each.ns, each.start_ns))
    fields = subject.common_fields(
        round(stake_ns),
        Span(longest.start_ns, longest.end_ns),
        subject.whereabouts(_user_lines(pieces)),
    )
    return {
        **fields,
        "step_after_fix_ns": after if is_known else None,
        "kernels": round(len(pieces) * scale),
        "kernel_ns": round(sum(each.ns for each in pieces) * scale),
        "layers": tuple(layers),
        "is_all_in_layers": sum(layers.values()) >= _NEARLY_ALL,
        "model_line": _model_line(pieces),
    }


def could_matter(subject: Subject, names: set[str]) -> bool:
    """Returns whether the kernels of these names take enough time to be worth a closer look."""
    own = subject.work.where(lambda label: label.name in names)
    return subject.matters(own.groups.total("elapsed_ns"))


def kernel_names(subject: Subject) -> set[str]:
    return {each.name for each in subject.work.labels.values() if each.kind == "kernel"}


def _kernel_time_saved(speed_ups: Sequence[SpeedUp], at_best: bool) -> float:
    return sum(
        piece.ns * (1 - 1 / (each.most if at_best else each.least))
        for each in speed_ups
        for piece in each.pieces
    )


def _calls(excerpt: Excerpt) -> list[Call]:
    profile = excerpt.subject.profile
    times = [each.launched_ns for each in excerpt.pieces if each.launched_ns < LARGEST]
    if not times or profile.has("metrics"):
        return []
    calls = calls_sql(f"start_ns BETWEEN {min(times)} AND {max(times)}")
    return list(map(Call._make, profile.rows(f"{calls} ORDER BY start_ns")))


def _project(
    excerpt: Excerpt, calls: list[Call], speed_ups: Sequence[SpeedUp], scale: float
) -> tuple[float, tuple[int, int] | None]:
    """Returns the likely saving, and the range of the step. `scale` leads from the excerpt to the subject."""
    subject, whole_ns = excerpt.subject, excerpt.subject.time.active_ns
    cpu_ns = whole_ns * _cpu_share(excerpt, calls)
    of_kernels = [scale * _kernel_time_saved(speed_ups, at_best) for at_best in (False, True)]
    least, most = (
        max(
            0,
            min(
                ns, scale * _replayed_saving(excerpt, calls, speed_ups, at_best), whole_ns - cpu_ns
            ),
        )
        for ns, at_best in zip(of_kernels, (False, True), strict=True)
    )
    # Other profilers can double the CPU's time. If the GPU was busy even so, the CPU has room.
    if not subject.profile.invocations and subject.busy_ns >= _MOSTLY_BUSY * whole_ns:
        most = max(most, min(of_kernels[1], whole_ns - cpu_ns / 2))
    # Fusing also spares the CPU some launches, and so lowers its floor.
    merged = sum(len(each.pieces) - 1 for each in speed_ups if each.merges_launches)
    at_best_ns = min(
        most + cpu_ns * merged / len(excerpt.pieces), of_kernels[1] + whole_ns - subject.busy_ns
    )
    likely_ns = max((least + most) / 2, min(of_kernels[0], (least + at_best_ns) / 2))
    return likely_ns, subject.step_between(
        _PERHAPS_LEFT * (whole_ns - at_best_ns), whole_ns - least * _SURELY_SAVED
    )


def _replayed_saving(
    excerpt: Excerpt, calls: list[Call], speed_ups: Sequence[SpeedUp], at_best: bool
) -> float:
    device = excerpt.subject.time.device
    factors = {
        piece.row: each.most if at_best else each.least
        for each in speed_ups
        for piece in each.pieces
    }
    work = [
        Work(each.start_ns, each.end_ns, device, each.stream, each.correlation, factors.get(each.row, 1))
        for each in excerpt.pieces
    ]  # fmt: skip
    # Without events, only the recorded order says which stream waited for which.
    keeps_order = any(each.kind == CallKind.ORDER and each.event is None for each in calls)
    return replay(launches_of(calls, work), 1, keeps_order).total_ns


def _cpu_share(excerpt: Excerpt, calls: list[Call]) -> float:
    """Returns the share of the excerpt's length that the CPU needed, apart from waiting for the GPU."""
    subject, pieces = excerpt.subject, excerpt.pieces
    whole_ns = max(each.end_ns for each in pieces) - pieces[0].start_ns
    starts, ends = np.array([(each.start, each.end) for each in calls]).T
    is_blocked = ends - starts > _UNBLOCKED_CALL_NS
    blocked = Intervals.union_of(starts[is_blocked] + _UNBLOCKED_CALL_NS, ends[is_blocked])
    busy = Intervals.union_of(*np.array([(each.start_ns, each.end_ns) for each in pieces]).T)
    # A slow call while the GPU is idle waits for nothing. Before the excerpt, only the call can tell.
    waiting_ns = blocked.time_in(busy) + blocked.clipped(-LARGEST, pieces[0].start_ns).total
    cpu_ns = int(ends.max() - starts[0]) - waiting_ns
    # A CPU that keeps exactly the pace of a GPU that is never idle waits for it in a way that we cannot see.
    is_paced = (
        cpu_ns >= _NEARLY_ALL * whole_ns and subject.busy_ns >= _NEARLY_ALL * subject.time.active_ns
    )
    return 0 if is_paced else min(1, cpu_ns / max(1, whole_ns))


def _user_lines(pieces: Sequence[Piece]) -> Counter[Place | None]:
    lines: Counter[Place | None] = Counter()
    for each in pieces:
        lines[each.origin.line] += each.ns
    return lines


def _model_line(pieces: Sequence[Piece]) -> Place | None:
    """Returns the costliest line, if most of the work is in one function of a package of models."""
    lines: Counter[Place] = Counter()
    for each in pieces:
        if each.origin.layer and (line := each.origin.library_line) and holds_models(line.file):
            lines[line] += each.ns
    for line, _ in lines.most_common(1):
        own_ns = sum(
            ns
            for each, ns in lines.items()
            if (each.file, each.function) == (line.file, line.function)
        )
        if own_ns >= _MOST * sum(each.ns for each in pieces):
            return line
    return None


def _main_layers(pieces: Sequence[Piece]) -> dict[str, float]:
    """Returns the share of one named layer if that has most of the time, and else of up to two classes of layers."""
    names: Counter[str] = Counter()
    types: Counter[str] = Counter()
    for each in pieces:
        for layer in each.origin.layer[-1:]:
            names[str(layer)] += each.ns
            types[layer.type or layer.name or ""] += each.ns
    all_ns = sum(each.ns for each in pieces)
    named = {name: ns / all_ns for name, ns in names.most_common(1) if ns >= _MOST * all_ns}
    return named or {
        name: ns / all_ns for name, ns in types.most_common(2) if ns >= _NOTABLE * all_ns
    }
