import sys
from pathlib import Path

import click

from gputime.cli.options import PATH, TIME, Count
from gputime.errors import GputimeError
from gputime.profile.metadata import RecordingOptions


@click.command("attach")
@click.argument("pid", type=Count("process id", 1, 2**31 - 1))
@click.option("--duration", type=TIME, default="10s", help="Record for this long.  [default: 10s]")
@click.option("-o", "--output", type=PATH, help="Where to save.  [default: PROGRAM-JOB.gputime]")
@click.option("--force", is_flag=True, help="Replace the profile at that path.")
@click.option("--cupti", type=PATH, help="Use this CUPTI instead of the best that is found.")
@click.option(
    "--stacks",
    type=click.Choice(["python", "native"]),
    default="python",
    help="Which source lines to record. native adds C, C++ and Fortran, built with -g.",
)
def command(
    pid: int, duration: int, output: Path | None, force: bool, cupti: Path | None, stacks: str
) -> None:
    """Record one of your own running processes, and print the report. The process runs on.

    Ctrl-C ends the recording early.

    \b
    Example:
      gputime attach 12345 --duration 30s
    """
    if sys.platform != "linux":
        raise GputimeError(
            "Attaching needs Linux.", "Start the program with `gputime --paused PROGRAM` instead."
        )
    from gputime.cli.run import print_recorded, warn
    from gputime.cli.stopping import stop_on_signals
    from gputime.recording.attach import record_attached

    if not duration:
        raise click.UsageError("With a --duration of 0, nothing would be recorded.")
    path = record_attached(pid, output, force, cupti, duration / 1e9, tell=warn, stacks=stacks)
    stop_on_signals()
    print_recorded(path, RecordingOptions(stacks=stacks), sys.stdout)
