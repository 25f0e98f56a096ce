import difflib
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TextIO

import click

from gputime.cli.options import PATH, SIZE, TIME
from gputime.errors import GputimeError, LaunchError
from gputime.profile.metadata import RecordingOptions
from gputime.recording.request import Request
from gputime.units import format_time

_NUMBER = click.IntRange(0, 2**62)


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", type=PATH, help="Where to save.  [default: PROGRAM-JOB.gputime]")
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
@click.option("--paused", is_flag=True, help="Wait for cudaProfilerStart or `gputime start`.")
@click.option("--delay", type=TIME, default=0, help="Begin this long after the program starts.")
@click.option("--duration", type=TIME, help="Record for this long; the program runs on.")
@click.option("--range", "range_", metavar="NAME", help="Record only inside this NVTX range.")
@click.option("--skip", type=_NUMBER, metavar="N", help="With --range: leave out its first N.")
@click.option("--count", type=_NUMBER, metavar="N", help="With --range: record N of them.")
@click.option("--max-size", type=SIZE, help="Stop recording when the profile takes this much disk.")
@click.option("--cupti", type=PATH, help="Use this CUPTI instead of the best that is found.")
@click.argument("program", nargs=-1, required=True, metavar="PROGRAM [ARGS]...")
def command(
    output: Path | None,
    force: bool,
    calls: str,
    stacks: str,
    paused: bool,
    delay: int,
    duration: int | None,
    range_: str | None,
    skip: int | None,
    count: int | None,
    max_size: int | None,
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
      gputime --range step --skip 5 --count 3 python train.py
    """
    if not range_ and (skip is not None or count is not None):
        raise click.UsageError("--skip and --count need --range NAME.")
    if 0 in (duration, count, max_size):
        raise click.UsageError(
            "With a --duration, --count or --max-size of 0, nothing would be recorded."
        )
    options = RecordingOptions(
        calls=calls,
        stacks=stacks,
        paused=paused,
        delay_ns=delay,
        duration_ns=duration or 0,
        range=os.fsencode(range_ or "").decode(errors="replace"),
        range_skip=skip or 0,
        range_count=count or 0,
        max_bytes=max_size or 0,
    )
    record_and_report(Request(program, options, output, force, cupti), sys.stderr)


def record_and_report(request: Request, stream: TextIO) -> NoReturn:
    from gputime.recording.environment import find_collector

    find_collector()  # before the imports below, which need a POSIX system
    from gputime.recording.launcher import record
    from gputime.recording.program import end_as

    try:
        recording = record(request)
    except LaunchError as error:
        raise _with_command_hint(error, request.command[0]) from None
    # Whatever goes wrong from here on, the caller is owed the program's own status.
    with suppress(KeyboardInterrupt, OSError):
        try:
            if recording.vanished_ns is not None:
                raise GputimeError(
                    f"It was moved or deleted about {format_time(recording.vanished_ns)} into the run, "
                    "and all data from then on is missing.",
                    "The program was not affected. Record to a place that stays, with -o PATH.",
                )
            _print_report(recording.path, stream)
        except Exception as error:
            cause = error if isinstance(error, GputimeError) else f"{error!r}."
            print(f"gputime: Cannot report on {recording.path}: {cause}", file=sys.stderr)
    end_as(recording.status)


def _print_report(path: Path, stream: TextIO) -> None:
    from gputime.analyses.report import ReportOptions, build_report
    from gputime.reports.terminal import width_of, write_lines
    from gputime.reports.text import TextOptions, report_lines
    from gputime.sources.opening import open_profile

    with open_profile(path) as profile:
        report = build_report(profile, ReportOptions())
        options = TextOptions(width_of(stream), just_recorded=True)
        write_lines(report_lines(report, options), stream)


def _with_command_hint(error: LaunchError, name: str) -> LaunchError:
    commands = click.get_current_context().find_root().command
    assert isinstance(commands, click.Group)
    known = commands.list_commands(click.get_current_context())
    if close := difflib.get_close_matches(name, known, n=1, cutoff=0.75):
        return LaunchError(error.cause, f"Did you mean `gputime {close[0]}`?", error.status)
    if name.rstrip("/").endswith((".gputime", ".json", ".gz", ".sqlite", ".nvvp", ".nsys-rep")):
        return LaunchError(error.cause, f"To read it, run `gputime report {name}`.", error.status)
    return error
