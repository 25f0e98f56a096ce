import sys
from pathlib import Path

import click

from gputime.cli.options import PATH
from gputime.recording.control import set_recording
from gputime.units import counted


@click.command("stop")
@click.argument("profile", type=PATH)
def command(profile: Path) -> None:
    """Close the recording window of a running job. The job runs on.

    \b
    Example:
      gputime stop server.gputime && gputime report server.gputime
    """
    processes = counted(set_recording(profile, on=False), "process", "processes")
    print(f"gputime: Paused, in {processes} and any that start later.", file=sys.stderr)
