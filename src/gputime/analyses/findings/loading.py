"""Time spent compiling and loading kernels while the program runs."""

from collections import Counter
from collections.abc import Iterator

from gputime.analyses import xla
from gputime.analyses.findings.finding import Finding, Subject
from gputime.analyses.intervals import Intervals
from gputime.analyses.scope import overhead_spans
from gputime.units import counted

_SMALLEST_SHARE = 0.15  # of the whole wall time, since some loading belongs to every start-up
_SMALLEST_NS = 100_000_000
_MORE_THAN_A_FIRST_COMPILATION_NS = 2_000_000_000


def compilation(subject: Subject) -> Iterator[Finding]:
    spans, ns = subject.time.gaps.compilations, subject.time.account.compiling_idle_ns
    if ns >= _MORE_THAN_A_FIRST_COMPILATION_NS and _is_much(subject, ns):
        longest_start_ns = int(spans.starts[(spans.ends - spans.starts).argmax()])
        function, times = xla.most_compiled(subject.process)
        what = function[:40] + (f" {times:,} times" if times > 1 else "")
        if len(spans) > times:
            what += f", and did {counted(len(spans) - times, 'quicker compilation')}"
        yield Finding(
            "compilation",
            f"The GPU waited while XLA compiled {what}.",
            ("Each new shape compiles again, so pad to a few. " if times > 1 else "")
            + "Set JAX_COMPILATION_CACHE_DIR to keep the slow ones for the next run.",
            ns,
            None,
            {"compilations": len(spans), "longest_start_ns": longest_start_ns},
        )


def loading(subject: Subject) -> Iterator[Finding]:
    process = subject.process
    calls = []
    if process.has("calls"):
        calls = process.rows(
            "SELECT start_ns, end_ns, stack FROM calls WHERE kind = 'load' AND end_ns NOT NULL"
        )
    compiling = overhead_spans(process, "JIT compilation")
    inside = overhead_spans(process, "JIT compilation", "module loading")
    spans = Intervals.joined(Intervals.of((start, end) for start, end, _ in calls), inside)
    if not _is_much(subject, spans.total):
        return
    ns_by_stack: Counter[int] = Counter()
    for start, end, stack in calls:
        ns_by_stack[stack] += end - start
    place, where = subject.whereabouts(ns_by_stack)
    if 2 * compiling.total > spans.total:
        message = "The driver compiled PTX while the program ran."
        fix = "Build for this GPU (nvcc -arch=native), or let its cache keep the result (CUDA_CACHE_MAXSIZE)."
    else:
        message = f"Loading kernels took {len(spans):,} steps{where}, some of which may have been compiling PTX."
        fix = "Load each module once, built for this GPU (nvcc -arch=native)."
    yield Finding(
        "module_loading",
        message,
        fix,
        spans.total,
        place,
        {"loads": len(spans), "jit_ns": compiling.total},
    )


def _is_much(subject: Subject, ns: int) -> bool:
    return ns >= max(_SMALLEST_NS, _SMALLEST_SHARE * subject.time.account.wall_ns)
