"""Finds out whether the samples of --kernel-lines are whole. None of this affects the trace."""

from collections import Counter
from collections.abc import Iterator

from gputime.analyses.capture.observation import Observation
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.model.kernel_samples import kernel_samples

# A busy multiprocessor gives a sample every 2^16 cycles. The margin allows for slow clocks and uneven blocks.
_NS_A_SAMPLE, _LEAST_SHARE, _FEWEST_EXPECTED = 1 << 16, 0.2, 500


class NoPcSampling(Observation, frozen=True):
    error: str


class PcSamplesMissing(Observation, frozen=True):
    kernels: tuple[str, ...]  # that have far fewer samples than their time would give
    were_dropped: bool


class UnreadModules(Observation, frozen=True):
    pass


def pc_sampling_notes(summary: Summary) -> Iterator[Observation]:
    profile = summary.model.profile
    if not profile.options.kernel_lines:
        return
    states = [each.state for each in profile.processes.values()]
    errors = {
        each.notes["pc_sampling_error"] for each in states if "pc_sampling_error" in each.notes
    }
    yield from map(NoPcSampling, sorted(errors))
    samples = kernel_samples(profile)
    expected = sum(map(_expected_samples, summary.processes.values()), Counter[str]())
    lacking = tuple(
        name
        for name, count in expected.most_common()
        if count >= _FEWEST_EXPECTED
        and sum(each.samples for each in samples.get(name, ())) < _LEAST_SHARE * count
    )
    were_dropped = any(each.counts.get("dropped_pc_samples") for each in states)
    if (lacking or were_dropped) and not errors:
        yield PcSamplesMissing(lacking, were_dropped)
    if any(each.unit == "unread" for rows in samples.values() for each in rows):
        yield UnreadModules()


def _expected_samples(process: ProcessSummary) -> Counter[str]:
    expected: Counter[str] = Counter()
    run = process.model.run
    for (number, device), gpu in run.devices.items():
        work = (
            process.work.on(device)
            if number == process.model.number and device is not None
            else None
        )
        for id, ns in work.groups.sum_by("label", "elapsed_ns").items() if work else ():
            if shape := process.work.labels[id].shape:
                usable = run.green_contexts.get((number, shape.context), gpu.multiprocessors or 0)
                expected[process.work.labels[id].name] += (
                    ns * min(int(shape.blocks or 0), usable) // _NS_A_SAMPLE
                )
    return expected
