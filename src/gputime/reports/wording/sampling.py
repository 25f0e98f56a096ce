"""Sentences on stack samples that are missing."""

from gputime.analyses.capture import sampling_notes as notes
from gputime.analyses.capture.observation import Observation
from gputime.profile.metadata import Problem

_MISSING = {
    "damage": "Some stack samples are damaged and left out.",
    "size_limit": "The stack samples end early, since they had taken a tenth of --max-size.",
    "too_many_stacks": "A process had over 200,000 different stacks, so later new ones count for their callers.",
    "cut_off": "The stack samples end early, since they could not be written.",
}


def in_words(observation: Observation) -> Problem | None:
    match observation:
        case notes.SamplingForbidden(error, is_partial):
            whose = "some processes" if is_partial else "the program"
            return Problem(
                "no_host_samples",
                f"The system does not let gputime sample the stacks of {whose} ({error}), "
                "so idle gaps there have no cause.",
                "It needs kernel.yama.ptrace_scope at 0 or 1, and in an old container runtime --cap-add SYS_PTRACE.",
            )
        case notes.NoNativeSamples(error):
            return Problem(
                "no_native_samples",
                f"Native code could not be sampled ({error}), so idle gaps name no function.",
                "It needs kernel.perf_event_paranoid at 2 or less, and in a container --cap-add PERFMON.",
            )
        case notes.UnsampledPython(release):
            return Problem(
                "unsampled_python",
                f"The stacks of Python {release} could not be sampled.",
                "That needs a regular build of CPython 3.10 to 3.15.",
            )
        case notes.SamplesMissing(reason):
            return Problem("host_samples_missing", _MISSING[reason], "")
    return None
