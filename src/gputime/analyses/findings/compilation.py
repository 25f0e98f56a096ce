"""The finding about compilers that run while the GPU waits: XLA, torch.compile and Triton."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from gputime.analyses.findings.flaw import Flaw, Whereabouts
from gputime.analyses.findings.loading import is_much, longest_of
from gputime.analyses.findings.subject import Subject
from gputime.analyses.host.causes import doing
from gputime.analyses.time.accounting import DeviceTime
from gputime.analyses.time.long_gaps import LongGap
from gputime.frameworks import triton, xla
from gputime.frameworks.framework import Chore
from gputime.model.groups import Span
from gputime.model.host_samples import SampledProcess
from gputime.model.intervals import Intervals
from gputime.model.stack_paths import ChoreCall, StackPaths
from gputime.profile.columns import LARGEST
from gputime.symbols.spelling import bare_name

_MORE_THAN_A_FIRST_COMPILATION_NS = 2_000_000_000
_REPEATED = 3  # torch.compile takes two tries to find out that a size varies
_SMALLEST_SHARE_IF_REPEATED = 0.15  # of the time from the first GPU work to the last


@dataclass(frozen=True, kw_only=True)
class Compilation(Flaw):
    compiler: str
    compilations: int
    function: str | None  # the one whose compiling took longest
    times_compiled: int
    after_warm_up: int  # how many of the compilations


def compilation(subject: Subject) -> Compilation | None:
    process = subject.sampled
    return _by_xla(subject, process) or (_by_samples(subject, process) if process else None)


def _by_xla(subject: Subject, process: SampledProcess | None) -> Compilation | None:
    ns, spans = subject.time.account.compiling_idle_ns, subject.process.coverage.compiling
    late = spans.clipped(*_after_warm_up(subject.time))
    is_long = ns >= _MORE_THAN_A_FIRST_COMPILATION_NS and is_much(subject, ns)
    if not (
        is_long
        or (subject.time.in_steps and len(late) >= _REPEATED and subject.matters(late.total))
    ):
        return None
    ranges = subject.process.ranges
    counts: Counter[str] = Counter()
    total_ns: Counter[str] = Counter()
    for id, count, own_ns in ranges.ended.rows("label", "count", "ns"):
        function = xla.compiled_function(ranges.labels[id].domain, ranges.labels[id].name)
        if function is not None:
            counts[function] += count
            total_ns[function] += own_ns
    slowest = max(sorted(total_ns), key=total_ns.__getitem__, default="")
    calls = _compiling_calls(process, spans) if process else {}
    line = max(calls, key=lambda each: calls[each].total).line if calls else None
    return Compilation(
        compiler=xla.NAME,
        compilations=len(spans),
        function=slowest,
        times_compiled=counts[slowest],
        after_warm_up=len(late),
        recurs=bool(len(late)),
        **subject.common_fields(ns, longest_of(spans), Whereabouts((line,) if line else ())),
    )


def _by_samples(subject: Subject, process: SampledProcess) -> Compilation | None:
    """Fires if one line compiled again and again, or if much compiling came after the warm-up."""
    if not (calls := _compiling_calls(process, subject.long_gaps)):
        return None
    launches = StackPaths(subject.sources.frames.of(subject.number))
    rows = subject.time.totals.gaps.long.single
    every = [each.longest for each in subject.time.single_gaps]
    begun: dict[ChoreCall, list[LongGap]] = {}
    for call, times in calls.items():
        is_own = 2 * times.time_in_each(Intervals(rows.starts, rows.ends)) >= rows.ns
        # A compiler runs kernels of its own. Only the program's work separates two compilations.
        begun[call] = [
            gap
            for gap, own in zip(every, is_own.tolist(), strict=True)
            if own and not _is_compiling(launches.chore(gap.stack_before))
        ]
    call = max(calls, key=lambda each: (len(begun[each]) >= _REPEATED, calls[each].total))
    compiling, gaps = Intervals.joined(*calls.values()).within(subject.long_gaps), begun[call]
    start_ns, end_ns = _after_warm_up(subject.time)
    late = [gap for gap in gaps if start_ns <= gap.start_ns < end_ns]
    late_ns = compiling.clipped(start_ns, end_ns).total
    has_steps = subject.time.in_steps is not None
    # Setting up a model compiles once for each shape of its weights, and padding cannot change that.
    loop_ns = subject.process.steps.edges[0] if subject.process.steps else -LARGEST
    is_repeated = (
        len(gaps) >= _REPEATED
        and gaps[-1].end_ns >= loop_ns
        and compiling.total >= _SMALLEST_SHARE_IF_REPEATED * subject.time.active_ns
    )
    if not (
        subject.is_worst(compiling.total)
        and (is_repeated or (late and has_steps and subject.matters(late_ns)))
    ):
        return None
    longest = max(gaps)
    return Compilation(
        compiler=call.name,
        compilations=sum(map(len, begun.values())),
        function=_compiled_function(subject, call, gaps),
        times_compiled=len(gaps),
        after_warm_up=len(late),
        recurs=True,
        **subject.common_fields(
            compiling.total if is_repeated else late_ns,
            Span(longest.start_ns, longest.end_ns),
            Whereabouts((call.line,) if call.line else ()),
        ),
    )


def _compiling_calls(process: SampledProcess, times: Intervals) -> dict[ChoreCall, Intervals]:
    """Returns when each of the user's lines had a compiler running, on any thread."""
    samples = doing(process, process.samples.during(times), Chore.COMPILING)
    stacks = defaultdict(set)
    for stack in samples.ns_by_stack():
        if call := process.stacks.chore(stack):
            stacks[call].add(stack)
    return {call: samples.where_stack(own.__contains__).union() for call, own in stacks.items()}


def _compiled_function(subject: Subject, call: ChoreCall, gaps: list[LongGap]) -> str | None:
    """Returns the function behind the work that ran next. A function is not on the stack while it is compiled."""
    if call.name == triton.FRAMEWORK.name:
        rows = subject.profile.rows(
            f"SELECT name FROM kernels WHERE start_ns >= {gaps[-1].end_ns} ORDER BY start_ns LIMIT 1"
        )
        return bare_name(rows[0][0]) if rows else None
    for gap in reversed(gaps):
        path = subject.sources.path(subject.number, gap.stack_after)
        if call.line in path[:-1]:
            return path[path.index(call.line) + 1].function
    return None


def _is_compiling(call: ChoreCall | None) -> bool:
    return call is not None and call.chore == Chore.COMPILING


def _after_warm_up(time: DeviceTime) -> tuple[int, int]:
    """What compiles after the last step, such as a final evaluation, is not part of the steps."""
    warm = (each.longest.start_ns for each in time.single_gaps if time.is_warm(each.longest))
    return time.after_warm_up or (next(warm, LARGEST), LARGEST)
