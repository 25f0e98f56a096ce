import difflib
import os
import re
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn, TextIO

import click

from gputime.cli.options import PATH, SIZE, TIME, Count, complete_file
from gputime.errors import GputimeError, LaunchError
from gputime.profile.metadata import RecordingOptions
from gputime.recording.request import PartListener, Request
from gputime.system.platform_names import IS_WINDOWS
from gputime.system.shortages import explain_shortage, require_address_space
from gputime.system.tuning import keep_freed_memory
from gputime.units import format_time


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="Where to save; takes %p, %h, %r and %q{VAR}.  [default: PROGRAM-JOB.gputime]",
)
@click.option("--force", is_flag=True, help="Replace another job's profile at that path.")
@click.option(
    "--calls",
    type=click.Choice(["default", "all", "none"]),
    default="default",
    help="Which CUDA calls to time. By default: those that move work, wait, allocate or start up.",
)
@click.option(
    "--stacks",
    type=click.Choice(["python", "native", "none"]),
    default="python",
    help="Which source lines to record. native adds C, C++ and Fortran, built with -g.",
)
@click.option(
    "--operators",
    is_flag=True,
    help="Watch a few steps for PyTorch's operators and shapes, and give FLOP/s.",
)
@click.option(
    "--memory", is_flag=True, help="Record each tensor inside PyTorch's and CuPy's caches."
)
@click.option(
    "--kernel-lines",
    is_flag=True,
    help="Sample which lines inside kernels are slow, and why. Build with -lineinfo.",
)
@click.option("--paused", is_flag=True, help="Wait for cudaProfilerStart or `gputime start`.")
@click.option("--delay", type=TIME, default=0, help="Begin this long after the program starts.")
@click.option("--duration", type=TIME, help="Record for this long; the program runs on.")
@click.option("--every", type=TIME, help="With --duration: record again in each such period.")
@click.option(
    "--keep-last", type=TIME, help="Keep only this much, and a summary of the steps before."
)
@click.option("--range", "range_", metavar="NAME", help="Record only inside this NVTX range.")
@click.option("--skip", type=Count(), metavar="N", help="With --range: leave out its first N.")
@click.option("--count", type=Count(), metavar="N", help="With --range: record N of them.")
@click.option("--max-size", type=SIZE, help="Stop recording when the profile takes this much disk.")
@click.option(
    "--metrics",
    metavar="LIST",
    multiple=True,
    help="Hardware counters, by name or as a set: roofline, memory, occupancy, stalls.",
)
@click.option(
    "--metrics-by",
    type=click.Choice(["kernel", "range"]),
    help="range adds them up for each NVTX range.",
)
@click.option(
    "--metrics-kernel", metavar="TEXT", help="Measure only kernels whose name contains this."
)
@click.option(
    "--metrics-launches",
    metavar="N|A-B|all",
    help="Which launches of each kernel.  [default: all, or 3 of each shape if they need replay]",
)
@click.option(
    "--rerun",
    is_flag=True,
    help="Run the program once for each pass, instead of replaying kernels.",
)
@click.option(
    "--sample-gpu", is_flag=True, help="Sample SM, tensor and DRAM use, clocks and power."
)
@click.option("--cupti", type=PATH, help="Use this CUPTI instead of the best that is found.")
@click.argument(
    "program", nargs=-1, required=True, metavar="PROGRAM [ARGS]...", shell_complete=complete_file
)
def command(
    output: Path | None,
    force: bool,
    calls: str,
    stacks: str,
    operators: bool,
    memory: bool,
    kernel_lines: bool,
    paused: bool,
    delay: int,
    duration: int | None,
    every: int | None,
    keep_last: int | None,
    range_: str | None,
    skip: int | None,
    count: int | None,
    max_size: int | None,
    metrics: tuple[str, ...],
    metrics_by: str | None,
    metrics_kernel: str | None,
    metrics_launches: str | None,
    rerun: bool,
    sample_gpu: bool,
    cupti: Path | None,
    program: tuple[str, ...],
) -> NoReturn:
    """Record a program, save its profile and print the report.

    Options go before the program. The report goes to stderr, and gputime ends as the program ended.

    \b
    Examples:
      gputime ./app
      gputime -o base.gputime python train.py --epochs 1
      gputime --delay 60s --duration 10s ./server
      gputime --every 10min --duration 5s --keep-last 2h python train.py
      gputime --range step --skip 5 --count 3 python train.py
      gputime --metrics roofline ./app
    """
    if not range_ and (skip is not None or count is not None):
        raise click.UsageError("--skip and --count need --range NAME.")
    if 0 in (duration, count, max_size):
        raise click.UsageError(
            "With a --duration, --count or --max-size of 0, nothing would be recorded."
        )
    if every is not None and not (duration and duration < every):
        raise click.UsageError(
            "--every needs a --duration that is shorter than it, such as --every 20s --duration 1s."
        )
    if keep_last is not None and keep_last < 10**9:
        raise click.UsageError("--keep-last needs at least 1s.")
    if keep_last and (metrics or metrics_by):
        raise click.UsageError(
            "Counters are measured early in a run, so --keep-last would drop them."
        )
    names = tuple(
        dict.fromkeys(name for each in metrics for name in re.split(r"[,\s]+", each) if name)
    )
    if not names and metrics_by == "range":
        names = ("memory",)
    if not names and (metrics or metrics_by or metrics_kernel or metrics_launches or rerun):
        raise click.UsageError("Name the counters to measure with --metrics LIST.")
    if bool(names) + sample_gpu + kernel_lines > 1:
        raise click.UsageError(
            "--metrics, --sample-gpu and --kernel-lines need the same hardware. Use one in each run."
        )
    if metrics_by == "range" and calls == "none":
        raise click.UsageError(
            "Kernels are tied to ranges through their calls, so drop --calls none."
        )
    if operators and "none" in (calls, stacks):
        raise click.UsageError(
            "--operators needs calls and stacks. Drop --calls none and --stacks none."
        )
    if memory and stacks == "none":
        raise click.UsageError("--memory needs stacks. Drop --stacks none.")
    if stacks == "native" and IS_WINDOWS:
        raise click.UsageError(
            "--stacks native needs Linux. Python's lines are recorded without it."
        )
    first, last = _launch_numbers(metrics_launches)
    options = RecordingOptions(
        calls=calls,
        stacks=stacks,
        operators=operators,
        memory=memory,
        kernel_lines=kernel_lines,
        paused=paused,
        delay_ns=delay,
        duration_ns=duration or 0,
        every_ns=every or 0,
        keep_last_ns=keep_last or 0,
        range=os.fsencode(range_ or "").decode(errors="replace"),
        range_skip=skip or 0,
        range_count=count or 0,
        max_bytes=max_size or 0,
        metrics=names,
        metrics_by=metrics_by or "kernel",
        metrics_kernel=re.sub(
            r"[][\\.^$*+?(){}|]",
            r"\\\g<0>",
            os.fsencode(metrics_kernel or "").decode(errors="replace"),
        ),
        metrics_first=first,
        metrics_last=last,
        rerun=rerun,
        sample_gpu=sample_gpu,
    )
    record_and_report(Request(program, options, output, force, cupti), sys.stderr)


def _launch_numbers(text: str | None) -> tuple[int, int]:
    if text is None:
        return 0, 0
    found = re.fullmatch(r"([1-9]\d{0,17})(-([1-9]\d{0,17})?)?", "1-" if text == "all" else text)
    if not found or int(found[3] or found[1]) < int(found[1]):
        raise click.UsageError(
            "--metrics-launches counts from 1, and is written like 5, 5-8, 5- or all."
        )
    return int(found[1]), int(found[3] or 0) if found[2] else int(found[1])


def record_and_report(request: Request, stream: TextIO) -> NoReturn:
    from gputime.cli.stopping import stop_on_signals
    from gputime.profile.scratch import undo_everything
    from gputime.recording.gathering import wait_for_turn_to_report
    from gputime.recording.launcher import record
    from gputime.recording.program import end_as

    try:
        recording = record(
            replace(request, listener=partial(_listener, request.options), warn=warn)
        )
    except LaunchError as error:
        raise _with_command_hint(error, request.command[0]) from None
    # Whatever goes wrong from here on, the caller is owed the program's own status.
    with suppress(KeyboardInterrupt, OSError):
        try:
            stop_on_signals(status_after_ctrl_c=recording.status)
            if recording.vanished_ns is not None:
                raise GputimeError(
                    f"It was moved or deleted about {format_time(recording.vanished_ns)} into the run, "
                    "and all data from then on is missing.",
                    "The program was not affected. Record to a place that stays, with -o PATH.",
                )
            if wait_for_turn_to_report(recording.path, recording.invocation, recording.job_size):
                require_address_space()
                print_recorded(recording.path, request.options, stream)
        except Exception as error:
            cause = (
                error
                if isinstance(error, GputimeError)
                else explain_shortage(error) or f"{error!r}."
            )
            print(f"gputime: Cannot report on {recording.path}: {cause}", file=sys.stderr)
    for each in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            each.flush()
    undo_everything()  # after Ctrl-C, the conversion is still under way
    end_as(recording.status)


def warn(message: str) -> None:
    from gputime.reports.terminal import printable

    with suppress(OSError):
        print(f"gputime: {printable(message)}", file=sys.stderr, flush=True)


def _listener(options: RecordingOptions, folder: Path, invocation_id: str) -> PartListener:
    # The report's modules load now too, while the program runs, and not after it has ended.
    import gputime.reports.text
    import gputime.sources.opening  # noqa: F401
    from gputime.analyses.history.keeper import Keeper
    from gputime.analyses.sweep.live import LiveSummaries

    keep_freed_memory()
    return (Keeper if options.keep_last_ns else LiveSummaries)(folder, invocation_id)


def print_recorded(path: Path, recorded: RecordingOptions, stream: TextIO) -> None:
    from gputime.analyses.report import ReportOptions
    from gputime.reports.report import build_report
    from gputime.reports.terminal import width_of, write_lines
    from gputime.reports.text import TextOptions, report_lines
    from gputime.sources.opening import open_profile

    with open_profile(path) as profile:
        report = build_report(profile, ReportOptions())
        may_add_stacks = recorded.stacks == "python" and not IS_WINDOWS
        options = TextOptions(
            width_of(stream), just_recorded=True, offers_native_stacks=may_add_stacks
        )
        write_lines(report_lines(report, options), stream)


def _with_command_hint(error: LaunchError, name: str) -> LaunchError:
    commands = click.get_current_context().find_root().command
    assert isinstance(commands, click.Group)
    known = [*commands.list_commands(click.get_current_context()), "--help", "--version"]
    if close := difflib.get_close_matches(name, known, n=1, cutoff=0.75):
        return LaunchError(error.cause, f"Did you mean `gputime {close[0]}`?", error.status)
    if name.rstrip("/").endswith((".gputime", ".json", ".gz", ".sqlite", ".nvvp", ".nsys-rep")):
        return LaunchError(error.cause, f"To read it, run `gputime report {name}`.", error.status)
    return error
