"""Why a recording, or a process in it, has no GPU data."""

from collections import defaultdict
from collections.abc import Iterator

from gputime.profile.metadata import Launch, Problem
from gputime.profile.process import Process
from gputime.profile.profile import Profile
from gputime.profile.statuses import DLL_NOT_FOUND, describe_status
from gputime.units import counted, file_name, format_time, listed, shell_line

# Programs that start the real one somewhere our variables, collector or folder do not reach.
_CONTAINERS = ("docker", "podman", "nerdctl", "singularity", "apptainer", "enroot", "kubectl")
_RELAYS = ("srun", "sbatch", "qsub", "bsub", "jsrun", "aprun", "ssh", "sudo", "su", "doas")
_OUR_OPTIONS_WITH_VALUE = (
    "--calls",
    "--stacks",
    "--delay",
    "--duration",
    "--range",
    "--max-size",
    "--skip",
    "--count",
    "--metrics",
    "--metrics-by",
)
_OUR_SWITCHES = ("--paused", "--sample-gpu")


def explain_absence(profile: Profile, still_running: bool) -> Iterator[Problem]:
    if not profile.launches:
        if not profile.has("gpu_work") and not (
            profile.manifest.is_excerpt or profile.manifest.problems
        ):
            yield Problem(
                "no_gpu_work",
                "There is no GPU work in it.",
                "Record again with CUDA tracing on, or with `gputime PROGRAM`.",
            )
        return
    launch = profile.launches[0]
    used_cuda = [each for each in profile.processes.values() if "cuda" in each.state.notes]
    untraced = [each for each in used_cuda if "cupti_error" in each.state.notes]
    set_up = {each.set_up_problem for each in profile.launches if each.set_up_problem}

    if not used_cuda and (relayed := _lost_injection(launch)):
        yield relayed
    elif set_up and (untraced or not used_cuda):
        yield from sorted(set_up, key=lambda problem: problem.id)
    elif untraced:
        yield from _cupti_failures(untraced)
    elif not used_cuda and launch.status:
        yield Problem(
            "no_cuda",
            f"The program {describe_status(launch.status)} before it had used CUDA.",
            f"`{shell_line(['gputime', 'doctor', *launch.command[:1]])}` names it, and its folder."
            if launch.status == DLL_NOT_FOUND
            else "Its own output may say why.",
        )
    elif not used_cuda and profile.has("openacc"):
        yield Problem(
            "no_cuda",
            "The program's OpenACC regions ran on the host.",
            "Build it for the GPU (with GCC, -foffload=nvptx-none), and check ACC_DEVICE_TYPE.",
        )
    elif not used_cuda and not still_running and _logs_are_whole(profile):
        yield Problem(
            "no_cuda",
            "The program never used CUDA: no process of it called cuInit.",
            "Check that it has not fallen back to the CPU, and that no wrapper script clears the "
            "environment.",
        )
    elif used_cuda and launch.options.has_window and not (profile.has("windows") or still_running):
        yield from _unopened_window(profile, launch)


def _logs_are_whole(profile: Profile) -> bool:
    """A log that was cut short may lack the note that its process used CUDA."""
    ended = (each.state.ended for each in profile.processes.values())
    return profile.launches[0].end_ns is not None and all(ended)


def misplaced_options(profile: Profile) -> Iterator[Problem]:
    """Only after a failure: otherwise the option was most likely the program's own."""
    for launch in profile.launches[:1]:
        ours, rest = _split_off_our_options(launch.command)
        if ours and (launch.status or not profile.has("gpu_work")):
            yield Problem(
                "option_after_program",
                f"`{shell_line(ours)}` came after the program's name, so the program got it.",
                f"If it was meant for gputime, run `{shell_line(['gputime', *ours, *rest])}`.",
            )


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


def _lost_injection(launch: Launch) -> Problem | None:
    name = file_name(launch.command[0]) if launch.command else ""
    if name not in (*_CONTAINERS, *_RELAYS):
        return None
    words = launch.command
    programs = [place for place, word in enumerate(words) if _looks_like_program(word) and place]
    place = programs[0] if programs else max(1, len(words) - 1)
    corrected = shell_line([*words[:place], "gputime", *words[place:]])
    needs = ", with gputime installed in the image" if name in _CONTAINERS else ""
    return Problem(
        "injection_lost",
        f"`{name}` starts the program where this gputime cannot reach it.",
        f"Put gputime inside{needs}: `{corrected}`.",
    )


def _looks_like_program(word: str) -> bool:
    return ":" not in word and word.startswith(("./", "../", "python", "torchrun"))


def _cupti_failures(untraced: list[Process]) -> Iterator[Problem]:
    by_error = defaultdict(list)
    for process in untraced:
        by_error[process.state.notes["cupti_error"]].append(process)
    for error, processes in by_error.items():
        who = listed([each.label for each in processes])
        holder = processes[0].state.notes.get("cupti_holder", "")
        if "MULTIPLE_SUBSCRIBERS" in error:
            yield Problem(
                "cupti_held",
                f"Another tool{holder and f' ({holder})'} took CUPTI first in {who}, so its GPU work is not here.",
                "Turn the other profiler off (torch.profiler, nsys, a CUPTI tool of your own).",
            )
        else:
            library = processes[0].state.notes.get("cupti_path", "CUPTI")
            yield Problem(
                "cupti_failed",
                f"{library} could not trace {who}: {error}.",
                "`gputime doctor` says why.",
            )


def _unopened_window(profile: Profile, launch: Launch) -> Iterator[Problem]:
    options = launch.options
    ran_ns = (launch.end_ns or launch.start_ns) - launch.start_ns
    matches = max(
        (each.state.counters.get("range_matches", 0) for each in profile.processes.values()),
        default=0,
    )
    if options.range and not matches:
        cause = f"no NVTX range is named {options.range!r}"
        fix = "Record without --range to see the names that the program uses."
    elif options.range and matches <= options.range_skip:
        cause = (
            f"{options.range!r} ran {counted(matches, 'time')}, and --skip is {options.range_skip}"
        )
        fix = "Lower --skip."
    elif options.paused:
        cause = "it was started with --paused, and the program never called cudaProfilerStart"
        fix = "Call cudaProfilerStart(), run `gputime start PROFILE` meanwhile, or drop --paused."
    elif options.delay_ns >= ran_ns:
        cause = f"the program ended after {format_time(ran_ns)}, within the --delay"
        fix = "Shorten --delay."
    elif options.duration_ns and not profile.has("gpu_work"):
        cause = "--duration was over before the program first used CUDA"
        fix = "Lengthen --duration, or skip the start-up with --delay."
    else:
        return
    yield Problem("window_never_opened", f"Nothing was recorded: {cause}.", fix)
