"""Findings about moving data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import Subject
from gputime.analyses.time.gaps import GapCause
from gputime.model.groups import Groups
from gputime.model.labels import WorkLabel

_MANY_SMALL, _SEVERAL_LARGE = 50, 4
# Where the profile has no pinned copy to go by: the usual gain, and the most and the least.
_PINNED_SPEED_UP, _PINNED_SPEED_UPS = 2, (10, 1.3)


@dataclass(frozen=True, kw_only=True)
class PageableCopies(Flaw):
    copies: int
    bytes: int
    copy_ns: int


@dataclass(frozen=True, kw_only=True)
class SmallCopies(Flaw):
    copies: int
    bytes: int
    copy_ns: int


@dataclass(frozen=True, kw_only=True)
class CopiesNotOverlapped(Flaw):
    copies: int
    copy_ns: int
    overlapped_ns: int


class _Copies(NamedTuple):
    copies: int
    bytes: int
    ns: int
    groups: Groups


def pageable_copies(subject: Subject) -> PageableCopies | None:
    count, size, ns, groups = _across_the_bus(
        subject, lambda label: _is_large_with(label, "pageable")
    )
    if not count:
        return None
    pinned = _across_the_bus(subject, lambda label: _is_large_with(label, "pinned"))
    pinned_ns = size * (pinned.ns / pinned.bytes) if pinned.bytes else ns / _PINNED_SPEED_UP
    saved_ns = min(round(ns - pinned_ns), subject.time.totals.times.copies)
    if not subject.matters(saved_ns):
        return None
    if pinned.bytes:
        after = subject.step_without(saved_ns, at_least=0.8)
    else:
        exposed_ns = min(ns, subject.time.totals.times.copies)
        most, least = (1 - 1 / each for each in _PINNED_SPEED_UPS)
        after = subject.step_without(most * exposed_ns, at_least=least / most)
    return PageableCopies(
        copies=count,
        bytes=size,
        copy_ns=ns,
        step_after_fix_ns=after,
        **subject.blame(saved_ns, groups),
    )


def small_copies(subject: Subject) -> SmallCopies | None:
    count, size, ns, groups = _across_the_bus(
        subject, lambda label: label.is_small and not label.in_graph
    )
    if count < _MANY_SMALL:
        return None
    gaps = subject.time.totals.gaps.blamed_on(GapCause.COPYING)
    gap_count = gaps.total("count")
    lost_ns = min(ns, subject.time.totals.times.copies) + gaps.total("ns") * min(
        count, gap_count
    ) // max(1, gap_count)
    if not subject.matters(lost_ns) or count - subject.runtime_chores() < _MANY_SMALL:
        return None
    return SmallCopies(
        copies=count,
        bytes=size,
        copy_ns=ns,
        step_after_fix_ns=subject.step_without(lost_ns, at_least=0.7),
        **subject.blame(lost_ns, groups),
    )


def copies_not_overlapped(subject: Subject) -> CopiesNotOverlapped | None:
    count, _, ns, groups = _across_the_bus(subject, lambda label: label.is_small is False)
    times = subject.time.totals.times
    beside_ns = times.compute_beside_copies
    hideable_ns = min(ns - beside_ns, times.copies, times.kernels - beside_ns)
    if count < _SEVERAL_LARGE or hideable_ns <= beside_ns or not subject.matters(hideable_ns):
        return None
    return CopiesNotOverlapped(
        copies=count,
        copy_ns=ns,
        overlapped_ns=beside_ns,
        step_after_fix_ns=subject.step_without(hideable_ns, at_least=0.6),
        **subject.blame(hideable_ns, groups),
    )


def _across_the_bus(subject: Subject, test: Callable[[WorkLabel], object]) -> _Copies:
    """Adds up the timed copies between the CPU and the GPU that pass the test."""
    copies = subject.work.where(
        lambda label: label.direction in ("HtoD", "DtoH") and not label.is_migration and test(label)
    )
    return _Copies(
        copies.groups.total("timed"),
        copies.sizes.total("timed_bytes"),
        copies.groups.total("ns"),
        copies.groups,
    )


def _is_large_with(label: WorkLabel, memory: str) -> bool:
    return label.is_small is False and memory in (label.source_memory, label.destination_memory)
