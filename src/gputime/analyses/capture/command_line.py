"""Finds the mistakes that show in the recorded command itself."""

from collections.abc import Iterator

from gputime.analyses.capture.observation import Observation
from gputime.profile.profile import Profile
from gputime.units import file_name

# These start the real program where our variables, our collector or our folder do not reach.
_CONTAINERS = ("docker", "podman", "nerdctl", "singularity", "apptainer", "enroot", "kubectl")
_RELAYS = ("srun", "sbatch", "qsub", "bsub", "jsrun", "aprun", "ssh", "sudo", "su", "doas")
_OUR_OPTIONS_WITH_VALUE = (
    "--calls", "--stacks", "--delay", "--duration", "--range", "--max-size", "--skip", "--count",
    "--metrics", "--metrics-by",
)  # fmt: skip
_OUR_SWITCHES = ("--paused", "--sample-gpu")


class ProgramOutOfReach(Observation, frozen=True):
    relay: str
    is_container: bool
    corrected: list[str]  # the command with gputime in the right place


class OptionAfterProgram(Observation, frozen=True):
    options: list[str]
    rest: list[str]  # the command without them


def relay_around_program(command: list[str]) -> ProgramOutOfReach | None:
    name = file_name(command[0]) if command else ""
    if name not in (*_CONTAINERS, *_RELAYS):
        return None
    programs = [place for place, word in enumerate(command) if _looks_like_program(word) and place]
    place = programs[0] if programs else max(1, len(command) - 1)
    return ProgramOutOfReach(
        name, name in _CONTAINERS, [*command[:place], "gputime", *command[place:]]
    )


def misplaced_options(profile: Profile) -> Iterator[OptionAfterProgram]:
    """Yields gputime's options that were written after the program's name, if the run went wrong.

    That means that the program failed or ran no GPU work. Otherwise the options were most likely
    the program's own.
    """
    for invocation in profile.invocations[:1]:
        ours, rest = _split_off_our_options(invocation.command)
        if ours and (invocation.status or not profile.has("gpu_work")):
            yield OptionAfterProgram(ours, rest)


def _looks_like_program(word: str) -> bool:
    return ":" not in word and word.startswith(("./", "../", "python", "torchrun"))


def _split_off_our_options(command: list[str]) -> tuple[list[str], list[str]]:
    ours, rest = [], command[:1]
    words = command[1:]
    while words:
        option, has_value, _ = words[0].partition("=")
        names_profile = option == "-o" and words[1:2] and words[1].endswith(".gputime")
        if option in _OUR_OPTIONS_WITH_VALUE or option in _OUR_SWITCHES or names_profile:
            taken = 1 if has_value or option in _OUR_SWITCHES else 2
            ours += words[:taken]
        else:
            taken = 1
            rest.append(words[0])
        words = words[taken:]
    return ours, rest
