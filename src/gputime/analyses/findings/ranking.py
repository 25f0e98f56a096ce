"""Runs every rule, and puts first what matters most."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gputime.analyses.findings import copies, idle, kernels, loading
from gputime.analyses.findings.failures import failed_calls
from gputime.analyses.findings.flaw import Flaw
from gputime.analyses.findings.page_faults import page_faults
from gputime.analyses.findings.subject import Subject
from gputime.analyses.sweep.summary import Summary
from gputime.analyses.time.accounting import DeviceTime
from gputime.model.events import NONE

_Rule = Callable[[Subject], Flaw | None]
_ABOUT_IDLENESS: tuple[_Rule, ...] = (
    idle.launch_bound,
    idle.needless_sync,
    idle.allocation_in_loop,
    idle.idle_gaps,
    loading.module_loading,
    loading.compilation,
)
_ABOUT_WORK: tuple[_Rule, ...] = (
    copies.pageable_copies,
    copies.small_copies,
    copies.copies_not_overlapped,
    kernels.small_grid,
    kernels.low_occupancy,
    page_faults,
)


def find_flaws(summary: Summary, times: Sequence[DeviceTime]) -> list[Flaw]:
    """Returns the failures, and then the rest by the time at stake.

    Each kind of flaw comes once, for the GPU on which it costs most.
    """
    worst: dict[_Rule, Flaw] = {}
    for time in times:
        process, device = summary.processes[time.account.process], time.account.device
        if not process.model.profile.has("gpu_work"):
            continue
        subject = Subject(
            process,
            process.work.on(NONE if device is None else device),
            time,
            summary.model.sources,
        )
        # Measuring hardware counters makes gaps of its own.
        for rule in (
            _ABOUT_WORK if subject.profile.has("metrics") else _ABOUT_IDLENESS + _ABOUT_WORK
        ):
            if flaw := rule(
                replace(subject, stake_to_beat_ns=_stake(worst[rule])) if rule in worst else subject
            ):
                worst[rule] = flaw
    return [*failed_calls(summary), *sorted(worst.values(), key=_stake, reverse=True)]


def _stake(flaw: Flaw) -> int:
    return flaw.at_stake_ns or 0
