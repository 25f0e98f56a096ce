"""Sentences on the records that a capture lacks."""

import os

from gputime.analyses.capture import losses
from gputime.analyses.capture.losses import Loss
from gputime.analyses.capture.observation import Observation
from gputime.analyses.diff.kernels import UnknownTimes
from gputime.profile.metadata import Problem
from gputime.reports.wording.unrecorded import fix_for_write_error
from gputime.units import counted, listed

_RECORD_LESS = "Record less, with --calls none or a window such as --duration."
_LOSSES = {
    Loss.DROPPED_BY_CUPTI: ("CUPTI dropped {}.", _RECORD_LESS),
    Loss.UNTIMED: (
        "{} came with no timestamps, so their work is counted but left out of all times.",
        "That work had not finished, or had faulted. Synchronise before the program exits.",
    ),
    Loss.DROPPED_HOST_EVENTS: (
        "{} of calls or ranges came faster than they could be kept, or too many ranges were open.",
        _RECORD_LESS,
    ),
    Loss.UNWRITTEN: ("{} could not be written in time.", "Record to a faster disk with -o PATH."),
    Loss.UNKNOWN_KIND: (
        "{} of a kind that gputime did not ask for arrived and were skipped.",
        "Another CUPTI tool is active in the program; turn it off.",
    ),
    Loss.INTERNAL_ERRORS: (
        "The collector ran out of memory or threads for {}.",
        "Check `ulimit -v` and `ulimit -u`.",
    ),
}


def in_words(observation: Observation) -> Problem | None:
    match observation:
        case losses.LostRecords(loss, records):
            message, fix = _LOSSES[loss]
            return Problem(loss.value, message.format(counted(records, "record")), fix)
        case losses.RefusedRecords(records, errno):
            message = f"{counted(records, 'record')} could not be written ({os.strerror(errno)})."
            return Problem(Loss.UNWRITTEN.value, message, fix_for_write_error(errno))
        case losses.RepeatedIds():
            return Problem(
                "repeated_ids",
                "This CUPTI gave different calls the same id. The GPU's totals are right, but those by "
                "range and by source line are not.",
                "Use a newer CUPTI; `gputime doctor` lists them.",
            )
        case losses.MissingKernels(launches, without_work, is_import, is_cut_off):
            return Problem(
                "missing_kernels",
                f"{without_work:,} of {_launches(launches)} {'has' if without_work == 1 else 'have'} no kernel record.",
                "The tracer stopped before they ran, or lost them. `gputime PROGRAM` records them."
                if is_import
                else "A process that ends early takes its last kernels with it."
                if is_cut_off
                else "CUPTI gave no reason. If the program runs a profiler of its own, turn that off.",
            )
        case losses.UnmatchedCounters(launches, by_rerun):
            return Problem(
                "unmatched_counters",
                f"The counters of {_launches(launches)} could not be matched to their kernels.",
                "With --rerun the program must launch the same kernels each time."
                if by_rerun
                else "Measure fewer, with --metrics-kernel TEXT.",
            )
        case losses.SamplesLost():
            return Problem(
                "samples_lost",
                "Some of the GPU's samples were not read in time.",
                "Leave the program a free core.",
            )
        case losses.NoGauges(error):
            return Problem(
                "no_gauges",
                f"Clocks and power are missing: {error}.",
                "Check that `nvidia-smi` works here.",
            )
        case losses.NothingMeasured():
            return Problem(
                "nothing_measured",
                "No launch had its counters measured.",
                "Check --metrics-kernel and --metrics-launches. Kernels in graphs, and NCCL's, are never measured.",
            )
        case losses.Damaged(parts):
            return Problem(
                "damaged",
                f"Damaged and left out: {listed(parts)}.",
                "The rest passed its checksums. If this is a copy, copy it again.",
            )
        case UnknownTimes(launches):
            return Problem(
                "unknown_times",
                f"The total lacks {_launches(launches)} whose time is not known.",
                "Record it again.",
            )
    return None


def _launches(count: int) -> str:
    return counted(count, "launch", "launches")
