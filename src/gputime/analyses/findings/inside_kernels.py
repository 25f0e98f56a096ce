"""Flaws inside a kernel. The machine code shows the flaw, and the samples show that it costs time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from gputime.analyses.findings.flaw import Flaw, Whereabouts
from gputime.analyses.findings.subject import Subject
from gputime.model.kernel_kinds import is_vendor_kernel
from gputime.model.kernel_samples import Stalls, kernel_samples
from gputime.model.source_lines import Place

_FEWEST_SAMPLES, _SMALLEST_SHARE = 200, 0.2
_WASTEFUL, _CONTENDED = 2, 8
_FAR_WAITS = ("long_scoreboard", "lg_throttle", "drain", "mio_throttle", "membar")
_ISSUING = (
    "selected",
    "not_selected",
    "math_pipe_throttle",
    "wait",
    "dispatch_stall",
    "branch_resolving",
)
_NOT_ARITHMETIC = ("long_scoreboard", "lg_throttle", "drain", "membar", "barrier", "sleeping")


@dataclass(frozen=True, kw_only=True)
class KernelFlaw(Flaw):
    kind: str
    kernel: str
    share: float  # of the kernel's samples
    samples: int
    factor: float | None  # the `excess` or the `active_lanes` at its line; None if it is not known


class _Kind(NamedTuple):
    is_flawed: Callable[[Stalls], bool]
    removable: Callable[[Stalls], float]  # the share of those samples that the fix would remove
    # A clogged queue stalls other instructions too, for these reasons.
    side_effects: tuple[str, ...] = ()


def _wastes(unit: str, reasons: tuple[str, ...]) -> Callable[[Stalls], bool]:
    return lambda each: (
        each.unit == unit and (each.excess or 0) >= _WASTEFUL and each.reason in reasons
    )


def _all_but_the_needed(stalls: Stalls) -> float:
    return 1 - 1 / (stalls.excess or _WASTEFUL)


_KINDS = {
    "uncoalesced_access": _Kind(
        _wastes("global", _FAR_WAITS), _all_but_the_needed, ("lg_throttle", "drain")
    ),
    "bank_conflicts": _Kind(
        _wastes("shared", ("short_scoreboard", "mio_throttle")),
        _all_but_the_needed,
        ("mio_throttle",),
    ),
    "double_precision": _Kind(
        lambda each: each.unit == "widened" and each.reason not in _NOT_ARITHMETIC, lambda _: 0.9
    ),
    "atomic_contention": _Kind(
        lambda each: (
            each.unit == "atomic"
            and (each.excess or _CONTENDED) >= _CONTENDED
            and each.reason in _FAR_WAITS
        ),
        _all_but_the_needed,
        ("lg_throttle", "mio_throttle"),
    ),
    "local_memory": _Kind(
        lambda each: each.unit == "local" and each.reason in _FAR_WAITS, lambda _: 0.9
    ),
    "divergence": _Kind(
        lambda each: 0 < (each.active_lanes or 1) <= 1 / _WASTEFUL and each.reason in _ISSUING,
        lambda each: 1 - (each.active_lanes or 1),
    ),
}


def _worst(kind: str, subject: Subject) -> KernelFlaw | None:
    if not subject.profile.has("kernel_lines"):
        return None
    worst = max(_flaws(kind, subject), key=lambda each: each.at_stake_ns or 0, default=None)
    return worst if worst and subject.matters(worst.at_stake_ns or 0) else None


RULES = tuple(partial(_worst, each) for each in _KINDS)


def _flaws(kind: str, subject: Subject) -> Iterator[KernelFlaw]:
    labels, samples, rule = defaultdict(list), kernel_samples(subject.profile), _KINDS[kind]
    for id in subject.work.groups.sum_by("label", "elapsed_ns"):
        labels[subject.work.labels[id].name].append(id)
    for name in sorted(labels.keys() & samples.keys()):
        total = sum(each.samples for each in samples[name])
        flawed = [each for each in samples[name] if each.file and rule.is_flawed(each)]
        if total < _FEWEST_SAMPLES or not flawed or is_vendor_kernel(name):
            continue
        own = sum(each.samples for each in flawed)
        others = sum(
            each.samples
            for each in samples[name]
            if each.reason in rule.side_effects and not rule.is_flawed(each)
        )
        # An instruction that is hardly ever sampled is not what clogs the queue.
        if (share := (own + min(others, 10 * own)) / total) < _SMALLEST_SHARE:
            continue
        work = subject.work.groups.among("label", labels[name])
        removable = sum(each.samples * rule.removable(each) for each in flawed) / own
        # Waits overlap and cause each other, so this is too rough to project a step from.
        stake_ns = round(work.total("elapsed_ns") * share * removable)
        place, example = _main_line(flawed, at_branch=kind == "divergence")
        yield KernelFlaw(
            kind=kind,
            kernel=name,
            share=share,
            samples=total,
            factor=example.active_lanes if kind == "divergence" else example.excess,
            **subject.common_fields(stake_ns, work.longest_span(), Whereabouts((place,))),
        )


def _main_line(flawed: list[Stalls], at_branch: bool) -> tuple[Place, Stalls]:
    def place(stalls: Stalls) -> Place:
        return Place(stalls.file or "", (at_branch and stalls.branch_line) or stalls.line, None)

    samples: Counter[Place] = Counter()
    for each in flawed:
        samples[place(each)] += each.samples
    main = samples.most_common(1)[0][0]
    return main, next(each for each in flawed if place(each) == main)
