"""Findings about compiling and loading kernels while the program runs."""

from collections import Counter
from dataclasses import dataclass

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import Subject
from gputime.frameworks import xla
from gputime.model.groups import Span
from gputime.model.intervals import Intervals

_SMALLEST_SHARE = 0.15  # of the whole wall time, since some loading belongs to every start-up
_SMALLEST_NS = 100_000_000
_MORE_THAN_A_FIRST_COMPILATION_NS = 2_000_000_000


@dataclass(frozen=True, kw_only=True)
class Compilation(Flaw):
    compilations: int
    function: str  # the one whose compiling took longest
    times_compiled: int


@dataclass(frozen=True, kw_only=True)
class ModuleLoading(Flaw):
    loads: int
    jit_ns: int


def compilation(subject: Subject) -> Compilation | None:
    ns = subject.time.account.compiling_idle_ns
    if ns < _MORE_THAN_A_FIRST_COMPILATION_NS or not _is_much(subject, ns):
        return None
    ranges = subject.process.ranges
    counts: Counter[str] = Counter()
    total_ns: Counter[str] = Counter()
    for id, count, own_ns in ranges.ended.rows("label", "count", "ns"):
        if (
            function := xla.compiled_function(ranges.labels[id].domain, ranges.labels[id].name)
        ) is not None:
            counts[function] += count
            total_ns[function] += own_ns
    slowest = max(sorted(total_ns), key=total_ns.__getitem__, default="")
    spans = subject.process.coverage.compiling
    return Compilation(
        compilations=len(spans),
        function=slowest,
        times_compiled=counts[slowest],
        **subject.common_fields(ns, _longest(spans)),
    )


def module_loading(subject: Subject) -> ModuleLoading | None:
    landmarks = subject.process.landmarks
    spans = landmarks.time_in("loading calls", "JIT compilation", "module loading")
    if not _is_much(subject, spans.total):
        return None
    fields = subject.blame(
        spans.total, subject.process.calls.where(lambda label: label.kind == "load")
    )
    fields["example"] = _longest(spans)  # the driver also loads inside a kernel's first launch
    return ModuleLoading(
        loads=len(spans), jit_ns=landmarks.time_in("JIT compilation").total, **fields
    )


def _is_much(subject: Subject, ns: int) -> bool:
    return ns >= max(
        _SMALLEST_NS, _SMALLEST_SHARE * subject.time.account.wall_ns
    ) and subject.is_worst(ns)


def _longest(spans: Intervals) -> Span | None:
    if not len(spans):
        return None
    row = (spans.ends - spans.starts).argmax()
    return Span(int(spans.starts[row]), int(spans.ends[row]))
