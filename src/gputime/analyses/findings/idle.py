"""Findings about the many short gaps in which the GPU waited for its next piece of work."""

import re
from dataclasses import dataclass

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import Subject
from gputime.analyses.host.hot_spots import costliest_functions
from gputime.analyses.time.accounting import LAUNCH_OVERHEAD_NS
from gputime.analyses.time.gaps import GapCause
from gputime.frameworks import xla
from gputime.model.intervals import Intervals
from gputime.profile.database import literals

_MANY_LAUNCHES, _MANY_WAITS, _MANY_FREES = 100, 20, 10
_ENOUGH_SAMPLES, _NOTABLE_SHARE, _FUNCTIONS_NAMED = 30, 0.08, 3
_SHORTEST_WAIT_NS = 50_000
_BETWEEN_NODES_NS = 700  # the most that a graph leaves between two kernels
_BACK_TO_BACK = 0.9  # kernels that follow each other at once find more of their data in the cache


@dataclass(frozen=True, kw_only=True)
class LaunchBound(Flaw):
    gaps: int
    idle_ns: int  # which includes what the profiler added
    functions: dict[str, float]  # the shares of the CPU's time that the costliest ones take
    is_in_generate: bool = False


@dataclass(frozen=True, kw_only=True)
class NeedlessSync(Flaw):
    synchronisations: int


@dataclass(frozen=True, kw_only=True)
class AllocationInLoop(Flaw):
    frees: int


def launch_bound(subject: Subject) -> LaunchBound | None:
    gaps = subject.time.totals.gaps.blamed_on(GapCause.LAUNCHING)
    count, idle_ns = gaps.total("count"), gaps.total("ns")
    ns = idle_ns - (LAUNCH_OVERHEAD_NS * count if subject.profile.invocations else 0)
    if count < _MANY_LAUNCHES or not subject.matters(ns):
        return None
    return LaunchBound(
        gaps=count,
        idle_ns=idle_ns,
        functions=_functions_between_launches(subject),
        is_in_generate=subject.is_in_generate,
        step_after_fix_ns=subject.step_between(
            _BACK_TO_BACK * subject.busy_ns,
            subject.time.active_ns - idle_ns + _BETWEEN_NODES_NS * count,
        ),
        **subject.blame(ns, gaps),
    )


def _functions_between_launches(subject: Subject) -> dict[str, float]:
    if not (process := subject.sampled):
        return {}
    waits = subject.profile.arrays(
        f"""SELECT start_ns, end_ns FROM calls
            WHERE kind IN ('wait', 'copy') AND end_ns - start_ns > {_SHORTEST_WAIT_NS}"""
    )
    busy = subject.span.without(Intervals.union_of(waits["start_ns"], waits["end_ns"]))
    samples = process.launching_samples.during(busy.without(subject.long_gaps))
    if samples.count < _ENOUGH_SAMPLES:
        return {}
    shares = costliest_functions(samples, process.stacks)[:_FUNCTIONS_NAMED]
    return {
        name: ns / samples.total_ns
        for name, ns in shares
        if ns >= _NOTABLE_SHARE * samples.total_ns
    }


def needless_sync(subject: Subject) -> NeedlessSync | None:
    gaps = subject.time.totals.gaps.blamed_on(GapCause.SYNCHRONISING)
    count, ns = gaps.total("count"), gaps.total("ns")
    if count < _MANY_WAITS or not subject.matters(ns):
        return None
    # The CPU then runs ahead, so the slower of the two sets the pace.
    whole_ns = subject.time.active_ns
    cpu_ns = whole_ns - subject.time.totals.times.host_waiting
    after = subject.step_between(_BACK_TO_BACK * subject.busy_ns, max(cpu_ns, whole_ns - 0.7 * ns))
    return NeedlessSync(synchronisations=count, step_after_fix_ns=after, **subject.blame(ns, gaps))


def allocation_in_loop(subject: Subject) -> AllocationInLoop | None:
    ns, process = subject.time.totals.times.idle_allocating, subject.process
    if not subject.matters(ns):
        return None
    names = {
        label.name
        for label in subject.calls.labels.values()
        if label.kind == "allocate" and re.search("Free|Release|Unregister", label.name)
    } - ({xla.OWN_FREE} if process.runs_xla else set())
    if subject.calls.where(lambda label: label.name in names).total("count") < _MANY_FREES:
        return None
    # Only memory that is freed between pieces of GPU work, and taken again, could have been kept.
    # The memsets and copies before the first kernel are the set-up, of NCCL for example.
    work = "kernels" if subject.profile.has("kernels") else "gpu_work"
    in_loop = f"""NOT nested AND start_ns BETWEEN (SELECT min(start_ns) FROM {work})
                                              AND (SELECT max(start_ns) FROM {work})"""
    frees = subject.count_on_cpu("calls", f"name IN ({literals(names)}) AND {in_loop}")
    if frees - subject.runtime_chores() < _MANY_FREES:
        return None
    (in_calls_ns,) = subject.profile.row(
        f"SELECT coalesce(sum(end_ns - start_ns), 0) FROM calls WHERE kind = 'allocate' AND {in_loop}"
    )
    if not subject.matters(ns := min(ns, in_calls_ns)):
        return None
    return AllocationInLoop(
        frees=frees,
        step_after_fix_ns=subject.step_without(ns, at_least=0.85),
        **subject.blame(ns, subject.time.totals.allocating),
    )
