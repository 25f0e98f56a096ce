"""Finds why a recording has fewer stack samples than it should. That never makes a capture incomplete."""

from collections.abc import Iterator

from gputime.analyses.capture.observation import Observation
from gputime.profile.profile import Profile


class SamplingForbidden(Observation, frozen=True):
    error: str
    is_partial: bool  # whether other processes were sampled


class NoNativeSamples(Observation, frozen=True):
    error: str


class UnsampledPython(Observation, frozen=True):
    release: str


class SamplesMissing(Observation, frozen=True):
    reason: str  # "damage", "size_limit", "too_many_stacks" or "cut_off"


def sampling_notes(profile: Profile) -> Iterator[Observation]:
    logs = profile.sampling.logs
    notes = {name: value for each in logs for name, value in each.state.notes.items()}
    programs = (word for each in profile.invocations for word in each.command[:1])
    wants_samples = profile.has("frames") or any("python" in each for each in programs)
    if "forbidden" in notes and wants_samples:
        yield SamplingForbidden(notes["forbidden"], bool(profile.sampling.processes))
    if "no_native" in notes:
        yield NoNativeSamples(notes["no_native"])
    is_noted = any("unknown_python" in each.state.notes for each in profile.processes.values())
    if "unknown_python" in notes and not is_noted:
        yield UnsampledPython(notes["unknown_python"])
    yield from (SamplesMissing(each) for each in ("size_limit", "too_many_stacks") if each in notes)
    ended = {each.id for each in profile.invocations if each.status is not None}
    if any(each.damage for each in logs):
        yield SamplesMissing("damage")
    elif any(not each.state.ended and each.state.invocation in ended for each in logs):
        yield SamplesMissing("cut_off")
