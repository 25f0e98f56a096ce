"""Runs every rule, and puts first what matters most."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gputime.analyses.accounting import DeviceTime
from gputime.analyses.findings import idle
from gputime.analyses.findings.copies import copy_findings
from gputime.analyses.findings.failures import failed_calls
from gputime.analyses.findings.finding import Finding, Subject
from gputime.analyses.findings.kernels import kernel_findings
from gputime.analyses.findings.loading import compilation, loading
from gputime.analyses.findings.page_faults import page_faults
from gputime.analyses.source_lines import SourceMap
from gputime.profile.profile import Profile

_Rule = Callable[[Subject], Iterator[Finding]]
_ABOUT_IDLENESS: tuple[_Rule, ...] = (
    idle.launch_bound,
    idle.needless_synchronisation,
    idle.allocation_in_loop,
    idle.idle_gaps,
    loading,
    compilation,
)
_ABOUT_WORK: tuple[_Rule, ...] = (copy_findings, kernel_findings, page_faults)
_KEEP_ON_DEVICE = "Keep the arrays on the GPU, with a data region around the loop."
_IN_OPENACC = {
    "launch_bound": "Add `async` to the regions and wait once, or merge them.",
    "needless_sync": "Add `async` to the regions and wait once.",
    "allocation_in_loop": _KEEP_ON_DEVICE,
    "small_copies": _KEEP_ON_DEVICE,
    "pageable_copies": "Move less, with a wider data region, or have the compiler pin the memory.",
    "small_grid": "Give the region more iterations in parallel, for example with `collapse`.",
}


def find(profile: Profile, times: Sequence[DeviceTime], sources: SourceMap) -> list[Finding]:
    """Failures, and then by the time at stake. Each kind once, for the device that it costs most."""
    worst: dict[str, Finding] = {}
    for time in times:
        account = time.account
        subject = Subject(profile.of_processes([account.process]), time, sources)
        if not subject.process.has("gpu_work"):
            continue
        # Counters make gaps of their own.
        rules = _ABOUT_WORK if subject.process.has("metrics") else _ABOUT_IDLENESS + _ABOUT_WORK
        for finding in (each for rule in rules for each in rule(subject)):
            if subject.process.has("openacc"):
                finding = replace(finding, fix=_IN_OPENACC.get(finding.id, finding.fix))
            if finding.id not in worst or _stake(finding) > _stake(worst[finding.id]):
                worst[finding.id] = replace(finding, process=account.process, device=account.device)
    return [*failed_calls(profile, sources), *sorted(worst.values(), key=_stake, reverse=True)]


def _stake(finding: Finding) -> int:
    return finding.at_stake_ns or 0
