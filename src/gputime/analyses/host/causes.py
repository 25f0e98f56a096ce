"""Sorts the samples that fall in a GPU's idle gaps by what kept the CPU from launching work."""

from collections.abc import Iterator
from enum import StrEnum

import numpy as np

from gputime.frameworks import pytorch
from gputime.frameworks.framework import Chore, Phase
from gputime.model import host_samples as states
from gputime.model.host_samples import SampledProcess, Samples
from gputime.model.intervals import Intervals


class Cause(StrEnum):
    DATA_LOADING = "data_loading"
    GARBAGE_COLLECTION = "garbage_collection"
    FILE_IO = "file_io"
    GIL = "gil"
    WAITING = "waiting"
    PYTHON = "python"
    NATIVE = "native"  # the program's own C++ or Fortran


CAUSE_OF_CHORE = {
    Chore.DATA_LOADING: Cause.DATA_LOADING,
    Chore.FILE_IO: Cause.FILE_IO,
}


def doing(process: SampledProcess, samples: Samples, *chores: Chore) -> Samples:
    chore = process.stacks.chore
    return samples.where_stack(lambda stack: (call := chore(stack)) and call.chore in chores)


def by_cause(process: SampledProcess, times: Intervals) -> Iterator[tuple[Cause, Samples]]:
    """Yields the launching thread's samples in these times. Each goes to the first cause that fits it."""
    samples = process.launching_samples.during(times)
    # A collection stops every thread, whichever of them set it off.
    collecting = process.samples[process.samples.states == states.GARBAGE_COLLECTION].union()
    is_kept_out = samples.states == states.GIL
    is_native = samples.where_stack(
        lambda stack: any(each.module for each in process.stacks.path(stack)[-1:])
    )
    # The thread is blocked there, but only because autograd's own thread does the work.
    in_backward = samples.where_stack(
        lambda stack: any(
            pytorch.phase_begun_by(each.file or "", each.function or "") == Phase.BACKWARD
            for each in process.stacks.path(stack)
        )
    )
    tests = [
        (Cause.GARBAGE_COLLECTION, samples.states == states.GARBAGE_COLLECTION),
        (Cause.GARBAGE_COLLECTION, is_kept_out & collecting.contains(samples.starts)),
        (Cause.GIL, is_kept_out),
        *(
            (cause, np.isin(samples.stacks, doing(process, samples, chore).stacks))
            for chore, cause in CAUSE_OF_CHORE.items()
        ),
        (Cause.FILE_IO, samples.states == states.FILE_IO),
        (Cause.PYTHON, np.isin(samples.stacks, in_backward.stacks)),
        (Cause.WAITING, samples.states == states.BLOCKED),
        (Cause.NATIVE, np.isin(samples.stacks, is_native.stacks)),
    ]
    causes = np.select([test for _, test in tests], [cause for cause, _ in tests], Cause.PYTHON)
    for cause in Cause:
        if len(own := samples[causes == cause]):
            yield cause, own


def gil_holders(process: SampledProcess, waiting: Samples) -> Samples:
    """Returns the samples of the threads that held the GIL while these samples waited for it."""
    samples = process.samples
    return samples[samples.holds_gil & ~np.isin(samples.threads, waiting.threads)].during(
        waiting.union()
    )
