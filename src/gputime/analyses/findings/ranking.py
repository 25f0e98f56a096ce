"""Runs every rule, and puts first what matters most."""

from collections.abc import Callable
from dataclasses import replace

from gputime.analyses.findings import (
    copies,
    fusion,
    idle,
    inside_kernels,
    kernels,
    loading,
    products,
)
from gputime.analyses.findings.communication import communication_after_backward
from gputime.analyses.findings.compilation import Compilation, compilation
from gputime.analyses.findings.excerpt import Excerpt
from gputime.analyses.findings.failures import failed_calls
from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.gain import SlowKernels
from gputime.analyses.findings.idle_gaps import IdleGaps, idle_gaps
from gputime.analyses.findings.memory import OutOfMemory, memory_flaws
from gputime.analyses.findings.page_faults import page_faults
from gputime.analyses.findings.subject import Subject
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.cuda.failures import is_out_of_memory

_NEGLIGIBLE = 0.05

_Rule = Callable[[Subject], Flaw | None]
_ABOUT_IDLENESS: tuple[_Rule, ...] = (
    idle.launch_bound,
    idle.needless_sync,
    idle.allocation_in_loop,
    loading.module_loading,
    compilation,
)
_ABOUT_WORK: tuple[_Rule, ...] = (
    copies.pageable_copies,
    copies.small_copies,
    copies.copies_not_overlapped,
    kernels.small_grid,
    kernels.low_occupancy,
    *inside_kernels.RULES,
    page_faults,
    communication_after_backward,
)
_ABOUT_THE_WHOLE_RUN = (loading.module_loading, compilation, page_faults)
# These replay some steps, so they look only at the busiest GPU.
_ABOUT_SLOW_KERNELS: tuple[Callable[[Excerpt], SlowKernels | None], ...] = (
    products.no_tensor_cores,
    products.unaligned_matmul,
    products.layout_conversions,
    fusion.unfused_attention,
    fusion.unfused_elementwise,
    fusion.unfused_optimizer,
)


def find_flaws(summary: Summary, timed: Summary, in_steps: bool) -> list[Flaw]:
    """Returns the failures and the flaws about memory, and then the rest by the time at stake.

    Each kind of flaw, and each cause of idle gaps, comes once, for the GPU on which it costs most.
    With `in_steps`, the rules look only at the counted steps of a process that has some, and those
    flaws come first.
    """
    worst: dict[object, Flaw] = {}
    busiest, most_busy_ns = None, 0
    for time in timed.times:
        process = summary.processes[time.account.process]
        if not process.model.profile.has("gpu_work"):
            continue
        subject = whole = Subject(
            process, process.work.on(time.device), process.calls, time, None, summary.model.sources
        )
        own = timed.processes[time.account.process]
        if in_steps and own.in_steps and time.in_steps:
            work, calls = own.in_steps.work.on(time.device), own.in_steps.calls
            subject = replace(whole, work=work, calls=calls, time=time.in_steps, steps=own.steps)
        if whole.busy_ns > most_busy_ns:
            busiest, most_busy_ns = subject, whole.busy_ns
        has_own_gaps = _are_gaps_real(process)
        gaps = idle_gaps(subject) if has_own_gaps else []
        for each in gaps:
            worst[each.cause] = max(worst.get(each.cause, each), each, key=_stake)
        explained = {stack for each in gaps for stack in each.copy_stacks}
        for rule in _ABOUT_IDLENESS + _ABOUT_WORK if has_own_gaps else _ABOUT_WORK:
            chosen = whole if rule in _ABOUT_THE_WHOLE_RUN else subject
            if rule in worst:
                chosen = replace(chosen, stake_to_beat_ns=_stake(worst[rule]))
            # What is left of it once the gaps' own copies are gone must still be a flaw.
            if (flaw := rule(chosen)) and (not explained or rule(chosen.without_stacks(explained))):
                worst[rule] = flaw
    flaws = _without_echoes(list(worst.values()))
    if busiest:
        excerpt = Excerpt(busiest)
        found = filter(None, (each(excerpt) for each in _ABOUT_SLOW_KERNELS))
        # Their stakes are equal if the CPU limits the gain of each.
        flaws += sorted(found, key=lambda each: -each.kernel_ns)
    ranked = sorted(flaws, key=lambda each: (not (each.steps or each.recurs), -_stake(each)))
    return [*_failures(summary, timed), *ranked]


def _are_gaps_real(process: ProcessSummary) -> bool:
    """Measuring hardware counters makes gaps of its own, and work that is missing looks like one."""
    profile, launches = process.model.profile, process.launches
    is_cut_off = any(each.id == "cut_off" for each in profile.manifest.problems)
    lacks_work = not profile.invocations and launches.without_work > _NEGLIGIBLE * launches.launches
    return not (profile.has("metrics") or is_cut_off or lacks_work)


def _failures(summary: Summary, timed: Summary) -> list[Flaw]:
    about_memory, failures = list(memory_flaws(summary, timed)), list(failed_calls(summary))
    if any(isinstance(each, OutOfMemory) for each in about_memory):
        return [*about_memory, *(each for each in failures if not is_out_of_memory(each.error))]
    return [*failures, *about_memory]


def _without_echoes(flaws: list[Flaw]) -> list[Flaw]:
    """Leaves out unexplained gaps at a line that keeps compiling: they are the work around the compiler."""
    compiling = {
        line
        for each in flaws
        if isinstance(each, Compilation) and each.after_warm_up and each.times_compiled > 1
        for line in each.where.lines
    }
    return [
        each
        for each in flaws
        if not (isinstance(each, IdleGaps) and not each.cause and each.line_after in compiling)
    ]


def _stake(flaw: Flaw) -> int:
    return flaw.at_stake_ns or 0
