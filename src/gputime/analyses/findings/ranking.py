"""Runs every rule, and puts first what matters most."""

from collections.abc import Callable
from dataclasses import replace

from gputime.analyses.findings import copies, idle, kernels, loading
from gputime.analyses.findings.compilation import compilation
from gputime.analyses.findings.failures import failed_calls
from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.idle_gaps import idle_gaps
from gputime.analyses.findings.page_faults import page_faults
from gputime.analyses.findings.subject import Subject
from gputime.analyses.sweep.summary import Summary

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
    page_faults,
)
_ABOUT_THE_WHOLE_RUN = (loading.module_loading, compilation, page_faults)


def find_flaws(summary: Summary, timed: Summary, in_steps: bool) -> list[Flaw]:
    """Returns the failures, and then the rest by the time at stake.

    Each kind of flaw, and each cause of idle gaps, comes once, for the GPU on which it costs most.
    With `in_steps`, the rules look only at the counted steps of a process that has some, and those
    flaws come first.
    """
    worst: dict[object, Flaw] = {}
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
        # Measuring hardware counters makes gaps of its own.
        has_own_gaps = not whole.profile.has("metrics")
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
    ranked = sorted(
        worst.values(), key=lambda each: (not (each.steps or each.recurs), -_stake(each))
    )
    return [*failed_calls(summary), *ranked]


def _stake(flaw: Flaw) -> int:
    return flaw.at_stake_ns or 0
