"""Sentences on why a recording has no GPU data, or did not reach its end."""

import os

from gputime.analyses.capture import absence, command_line, endings
from gputime.analyses.capture.observation import Observation
from gputime.analyses.capture.unrecorded import NotRecorded
from gputime.profile.metadata import Problem
from gputime.profile.statuses import DLL_NOT_FOUND, describe_status
from gputime.reports.wording.unrecorded import describe_unrecorded, fix_for_write_error
from gputime.units import counted, format_bytes, format_time, listed, shell_line


def in_words(observation: Observation) -> Problem | None:
    return _nothing_traced(observation) or _no_window(observation) or _ending(observation)


def _nothing_traced(observation: Observation) -> Problem | None:
    match observation:
        case NotRecorded():
            return describe_unrecorded(observation)
        case absence.NoGpuWork():
            fix = "Record again with CUDA tracing on, or with `gputime PROGRAM`."
            return Problem("no_gpu_work", "There is no GPU work in this file.", fix)
        case absence.FailedBeforeCuda(status, program):
            doctor = shell_line(["gputime", "doctor", *([program] if program else [])])
            return Problem(
                "no_cuda",
                f"The program {describe_status(status)} before it had used CUDA.",
                f"`{doctor}` names it, and its folder."
                if status == DLL_NOT_FOUND
                else "Its own output may say why.",
            )
        case absence.OpenaccRanOnCpu():
            return Problem(
                "no_cuda",
                "The program's OpenACC regions ran on the host.",
                "Build it for the GPU (with GCC, -foffload=nvptx-none), and check ACC_DEVICE_TYPE.",
            )
        case absence.NeverUsedCuda():
            return Problem(
                "no_cuda",
                "The program never used CUDA: none of its processes called cuInit.",
                "Check that it has not fallen back to the CPU, and that no wrapper script clears the environment.",
            )
        case command_line.ProgramOutOfReach(relay, is_container, corrected):
            needs = ", with gputime installed in the image" if is_container else ""
            return Problem(
                "injection_lost",
                f"`{relay}` starts the program where this gputime cannot reach it.",
                f"Put gputime inside{needs}: `{shell_line(corrected)}`.",
            )
        case absence.CuptiHeld(processes, holder):
            tool = f"Another tool ({holder})" if holder else "Another tool"
            return Problem(
                "cupti_held",
                f"{tool} took CUPTI first in {listed(processes)}, so its GPU work was not recorded.",
                "Turn the other profiler off (torch.profiler, nsys, a CUPTI tool of your own).",
            )
        case absence.CuptiFailed(processes, library, error):
            message = f"{library or 'CUPTI'} could not trace {listed(processes)}: {error}."
            return Problem("cupti_failed", message, "`gputime doctor` says why.")
    return None


def _no_window(observation: Observation) -> Problem | None:
    match observation:
        case absence.RangeNeverRan(name):
            cause = f"no NVTX range is named {name!r}"
            fix = "Record without --range to see the names that the program uses."
        case absence.RangeAlwaysSkipped(name, runs, skip):
            cause, fix = (
                f"{name!r} ran {counted(runs, 'time')}, and --skip is {skip}",
                "Lower --skip.",
            )
        case absence.NeverResumed():
            cause = (
                "gputime was started with --paused, and the program never called cudaProfilerStart"
            )
            fix = (
                "Call cudaProfilerStart(), run `gputime start PROFILE` meanwhile, or drop --paused."
            )
        case absence.EndedWithinDelay(ran_ns):
            cause, fix = (
                f"the program ended after {format_time(ran_ns)}, within the --delay",
                "Shorten --delay.",
            )
        case absence.DurationOverBeforeCuda():
            cause = "--duration was over before the program first used CUDA"
            fix = "Lengthen --duration, or skip the start-up with --delay."
        case _:
            return None
    return Problem("window_never_opened", f"Nothing was recorded: {cause}.", fix)


def _ending(observation: Observation) -> Problem | None:
    match observation:
        case endings.StillRunning(processes):
            message = (
                f"Still running: {listed(processes)}."
                if processes
                else "The program is still running."
            )
            return Problem("still_running", message, "Run `gputime report` again for newer data.")
        case endings.LauncherEndedEarly():
            return Problem(
                "launcher_ended_early",
                "gputime itself did not see the program end, so its exit status is unknown.",
                "The recorded data is valid. Record again if the program should have gone on.",
            )
        case endings.MissingRanks(missing, expected, first):
            return Problem(
                "missing_ranks",
                f"{missing:,} of {expected:,} ranks never began recording, such as {listed(list(map(str, first)))}.",
                "Start every rank under gputime, with a path that all hosts share.",
            )
        case endings.UnrecordedRanks(missing, expected, first):
            return Problem(
                "missing_ranks",
                f"{missing:,} of {expected:,} ranks left no record, such as {listed(list(map(str, first)))}. "
                "A rank is recorded only if it inherits gputime's variables and uses CUDA or NVTX.",
                "For ranks on other hosts, put gputime after the launcher: `mpirun gputime -o PATH PROGRAM`.",
            )
        case endings.ReachedMaxSize(time_ns, max_bytes):
            return Problem(
                "max_size",
                f"Recording stopped at {format_time(time_ns)}, when the profile reached its "
                f"--max-size of {format_bytes(max_bytes)}. The program ran on.",
                "Raise --max-size, or record a window.",
            )
        case endings.WriteFailed(process, errno, from_ns):
            gap = (
                "some records in between are missing"
                if from_ns is None
                else f"data after {format_time(from_ns)} is missing"
            )
            return Problem(
                "write_failed",
                f"The log of {process} could not be written ({os.strerror(errno)}): {gap}.",
                fix_for_write_error(errno),
            )
        case endings.EndedEarly(processes, status, last_ns):
            who = listed(processes)
            how = f"{who[0].upper()}{who[1:]} ended early (a signal, _exit or exec)"
            return Problem(
                "ended_early",
                f"{how if status is None else f'The program {describe_status(status)}'}. "
                f"{'Their logs reach' if status is None and len(processes) > 1 else 'Its log reaches'} "
                f"{format_time(last_ns)}, and may lack the last moments.",
                "To get those too, let each process exit normally.",
            )
    return None
