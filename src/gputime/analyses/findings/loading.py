"""The finding about loading kernels while the program runs."""

from dataclasses import dataclass

from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.subject import Subject
from gputime.model.groups import Span
from gputime.model.intervals import Intervals

_SMALLEST_SHARE = 0.15  # of the whole wall time, since some loading belongs to every start-up
_SMALLEST_NS = 100_000_000


@dataclass(frozen=True, kw_only=True)
class ModuleLoading(Flaw):
    loads: int
    jit_ns: int


def module_loading(subject: Subject) -> ModuleLoading | None:
    landmarks = subject.process.landmarks
    spans = landmarks.time_in("loading calls", "JIT compilation", "module loading")
    if not is_much(subject, spans.total):
        return None
    fields = subject.blame(
        spans.total, subject.process.calls.where(lambda label: label.kind == "load")
    )
    fields["example"] = longest_of(spans)  # the driver also loads inside a kernel's first launch
    return ModuleLoading(
        loads=len(spans), jit_ns=landmarks.time_in("JIT compilation").total, **fields
    )


def is_much(subject: Subject, ns: int) -> bool:
    return ns >= max(
        _SMALLEST_NS, _SMALLEST_SHARE * subject.time.account.wall_ns
    ) and subject.is_worst(ns)


def longest_of(spans: Intervals) -> Span | None:
    if not len(spans):
        return None
    row = (spans.ends - spans.starts).argmax()
    return Span(int(spans.starts[row]), int(spans.ends[row]))
