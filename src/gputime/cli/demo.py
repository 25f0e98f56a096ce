import os
import shutil
import sys
from pathlib import Path

import click

from gputime.cli.options import PATH
from gputime.errors import GputimeError
from gputime.recording.request import Request

_DEMO = Path(__file__).parents[1] / "demo"


@click.command("demo")
@click.argument("recording", type=click.Choice(["llama", "llama-fixed"]), required=False)
@click.option("-o", "--output", type=PATH, help="Save the profile here, also with no GPU.")
def command(recording: str | None, output: Path | None) -> None:
    """Profile a bundled workload; with no GPU, show a recording of it.

    llama and llama-fixed are recordings of a PyTorch training loop, before and after a fix.

    \b
    Examples:
      gputime demo
      gputime demo llama -o before.gputime
    """
    from gputime.cli.run import record_and_report

    if output and os.path.lexists(output):
        raise GputimeError(f"{output} exists, and is never overwritten.", "Choose another name.")
    if recording:
        label = "This is a bundled recording of a PyTorch program, made on a real GPU."
        _show_recording(_DEMO / f"{recording}.zip", label, output)
    elif reason := _why_not_live():
        label = f"{reason} This is a bundled recording of the demo, made on a real GPU."
        _show_recording(_DEMO / "recording.zip", label, output)
    else:
        program = [sys.executable, str(_DEMO / "demo.py")]
        record_and_report(Request(program, output=output), sys.stdout)


def _why_not_live() -> str | None:
    from gputime.recording.environment import find_collector, users_environment
    from gputime.system.choice import choose_cupti
    from gputime.system.places import Machine

    try:
        find_collector()
    except GputimeError as error:
        return error.cause
    choice = choose_cupti(Machine(users_environment()), None, None)
    if not choice.gpus.gpus:
        return "There is no NVIDIA GPU here."
    return choice.problem.message if choice.problem else None


def _show_recording(archive: Path, label: str, output: Path | None) -> None:
    from rich.text import Text

    from gputime.analyses.report import ReportOptions
    from gputime.reports.prose import paragraph
    from gputime.reports.report import build_report
    from gputime.reports.terminal import width_of, write_lines
    from gputime.reports.text import TextOptions, report_lines
    from gputime.sources.opening import open_profile

    if output:
        output.mkdir()
        shutil.unpack_archive(archive, output)
    width = width_of(sys.stdout)
    lines = [*paragraph("", label, width), Text()]
    with open_profile(archive) as profile:
        report = build_report(profile, ReportOptions())
    write_lines(
        [*lines, *report_lines(report, TextOptions(width, lines_used=len(lines)))], sys.stdout
    )
