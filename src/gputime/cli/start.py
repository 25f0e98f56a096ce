import sys
from pathlib import Path

import click

from gputime.cli.options import PATH
from gputime.recording.control import set_recording
from gputime.units import counted


@click.command("start")
@click.argument("profile", type=PATH)
def command(profile: Path) -> None:
    """Open a recording window in every process of a running job.

    \b
    Example:
      gputime run --paused -o server.gputime ./server &
      gputime start server.gputime
    """
    processes = counted(set_recording(profile, on=True), "process", "processes")
    print(f"gputime: Recording, in {processes} and any that start later.", file=sys.stderr)
