"""One nvprof command, from its flags to its exit status."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from gputime.analyses.capture.verdict import judge_capture
from gputime.analyses.findings.failures import failed_calls
from gputime.analyses.sweep.summary import summarise
from gputime.errors import LaunchError
from gputime.exporters.export import write_whole
from gputime.exporters.nvprof import write_nvprof
from gputime.nvprof import meaning
from gputime.nvprof.flags import Flags, NvprofError, expand, is_per_process
from gputime.nvprof.output import PREFIX, Output
from gputime.nvprof.result import result_lines
from gputime.profile import folder as layout
from gputime.profile.profile import Profile
from gputime.profile.scratch import scratch_folder
from gputime.recording.launcher import record
from gputime.recording.program import signals_blocked
from gputime.recording.request import Request
from gputime.reports.terminal import printable
from gputime.reports.wording.capture import Capture, describe_capture
from gputime.reports.wording.findings.finding import describe_flaw
from gputime.sources.opening import open_profile

_NO_APPLICATION, _NONZERO_STATUS, _NOT_FOUND, _SIGNALLED = 3, 9, 13, 15


def import_and_print(flags: Flags, output: Output) -> None:
    if flags.command:
        raise NvprofError("Cannot run an application and import a profile at the same time.")
    if "export-profile" in flags:
        raise NvprofError(
            "Can't export profile while importing a profile. Use `gputime export --to nvprof`."
        )
    view = meaning.view_of(flags)
    with open_profile(Path(flags.get("import-profile"))) as profile:
        # nvprof has its own words for what is wrong with one of its databases.
        is_its_own = profile.manifest.source.startswith("nvprof database")
        problems = describe_capture(judge_capture(profile)).problems
        output.write(
            f"{PREFIX}Warning: {printable(each.message)}"
            for each in problems
            if not is_its_own or each.id == "cut_off"
        )
        processes = list(profile.each_process())
        for number, process in processes:
            prefix = (
                f"=={profile.processes[number].state.pid or number}== "
                if len(processes) > 1
                else PREFIX
            )
            output.write(result_lines(process, meaning.style_of(flags, prefix), view))


def run_and_print(flags: Flags, output: Output) -> None:
    if not flags.command:
        raise NvprofError("no application specified.", _NO_APPLICATION)
    meaning.view_of(flags)
    _check_export(flags)
    with scratch_folder() as scratch:
        path = Path(scratch, "run.gputime")
        try:
            with _time_limit(path, int(flags.get("timeout", "0"))) as timed_out:
                request = Request(
                    flags.command,
                    meaning.recording_options(flags),
                    path,
                    is_private=True,
                    warn=lambda message: output.write([f"{PREFIX}Warning: {printable(message)}"]),
                )
                status = record(request).status
        except LaunchError as error:
            raise NvprofError(f"application not found. {error}", _NOT_FOUND) from None
        with open_profile(path) as profile:
            _print_recording(profile, flags, output, timed_out.is_set())
    if status < 0 and not timed_out.is_set():
        raise NvprofError(f"Application received signal {-status}", _SIGNALLED)
    if status > 0:
        raise NvprofError(f"Application returned non-zero code {status}", _NONZERO_STATUS)


def _check_export(flags: Flags) -> None:
    name = flags.get("export-profile")
    if "analysis-metrics" in flags and not name:
        raise NvprofError('--analysis-metrics needs an export file; name one with "-o".')
    if not name:
        return
    path = Path(expand(name, None))
    if "profile-child-processes" in flags and not is_per_process(name):
        raise NvprofError('With --profile-child-processes, the export file needs "%p" in its name.')
    if (
        not is_per_process(name)
        and os.path.lexists(path)
        and ("force-overwrite" not in flags or path.is_dir())
    ):
        raise NvprofError(f'Failed to create {path}: it exists. Use "-f" to overwrite a file.')
    if not is_per_process(str(Path(name).parent)) and not os.access(
        path.absolute().parent, os.W_OK
    ):
        raise NvprofError(f"Cannot write into the folder of {path}.")


def _print_recording(profile: Profile, flags: Flags, output: Output, timed_out: bool) -> None:
    invocation = profile.invocations[0]
    using_cuda = {
        number: each.state
        for number, each in profile.processes.items()
        if "cuda" in each.state.notes
    }
    chosen = {
        number: state
        for number, state in using_cuda.items()
        if "profile-child-processes" in flags or invocation.started(state)
    }
    if not chosen:
        problems = [each.message for each in describe_capture(judge_capture(profile)).problems]
        hint = (
            ["Only child processes used CUDA. Add --profile-child-processes."] if using_cuda else []
        )
        output.write(
            (
                f"{PREFIX}Warning: {printable(each)}"
                for each in (*problems, *hint, "No profile data collected.")
            ),
            invocation.program_pid,
        )
    for number, state in chosen.items():
        process, prefix, command = (
            profile.of_processes([number]),
            f"=={state.pid}== ",
            printable(" ".join(state.command)),
        )
        lines = [f"NVPROF is profiling process {state.pid}, command: {command}"]
        if timed_out:
            lines.append("Execution timeout, stopping the application...")
        capture = describe_capture(judge_capture(process))
        lines += (
            f"Warning: {printable(each)}" for each in _shortcomings(process, capture, timed_out)
        )
        process = meaning.as_nvprof_records(process, flags)
        if meaning.prints_a_result(flags):
            lines.append(f"Profiling application: {command}")
        output.write((prefix + line for line in lines), state.pid)
        if meaning.prints_a_result(flags):
            output.write(
                result_lines(process, meaning.style_of(flags, prefix), meaning.view_of(flags)),
                state.pid,
            )
        if name := flags.get("export-profile"):
            path = Path(expand(name, state.pid)).absolute()
            if os.path.lexists(path) and "force-overwrite" not in flags:
                raise NvprofError(f'Failed to create {path}: it exists. Use "-f" to overwrite it.')
            write_whole(path, partial(write_nvprof, process, problems=capture.problems))
            output.write([f"{prefix}Generated result file: {path}"], state.pid)


def _shortcomings(process: Profile, capture: Capture, timed_out: bool) -> Iterator[str]:
    for problem in capture.problems if not timed_out else ():
        yield f"{problem.message} {problem.fix}"
    for note in capture.notes:
        if note.id == "metrics_dropped":
            yield note.message
    for failure in map(describe_flaw, failed_calls(summarise(process))):
        yield f"{failure.message} {failure.fix}"


@contextmanager
def _time_limit(profile: Path, seconds: int) -> Iterator[threading.Event]:
    """Counts from when the first process records something, and then ends the program."""
    ended, timed_out = threading.Event(), threading.Event()

    def watch() -> None:
        while not (profile.is_dir() and layout.process_folders(profile)):
            if ended.wait(0.02):
                return
        if not ended.wait(seconds):
            timed_out.set()
            for invocation in layout.read_invocations(profile):
                with suppress(OSError):
                    if invocation.program_pid and invocation.end_ns is None:
                        os.kill(invocation.program_pid, signal.SIGTERM)

    if seconds:
        with signals_blocked():
            threading.Thread(target=watch, daemon=True).start()
    try:
        yield timed_out
    finally:
        ended.set()
