import sys
from pathlib import Path

import click

from gputime.cli.options import PATH, TIME


@click.command("export")
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="PROFILE...")
@click.option(
    "--to", type=click.Choice(["gputime", "perfetto", "chrome", "folded", "nvprof"]), required=True
)
@click.option(
    "-o", "--output", type=PATH, required=True, help="End it in .gz (.zip for gputime) to compress."
)
@click.option("--from", "from_ns", type=TIME, help="Only from this time, such as 1.5s.")
@click.option("--until", "to_ns", type=TIME, help="Only up to this time.")
@click.option("--process", type=int, metavar="N", help="Only this process, by number or pid.")
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
def command(
    paths: tuple[Path, ...],
    to: str,
    output: Path,
    from_ns: int | None,
    to_ns: int | None,
    process: int | None,
    force: bool,
) -> None:
    """Convert a profile, or a stretch of it.

    \b
    Examples:
      gputime export app.gputime --to perfetto -o app.pftrace
      gputime export app.gputime --to folded -o app.folded
      gputime export trace.json.gz --to gputime -o trace.gputime
      gputime export app.gputime --to chrome --from 2s --until 3s -o second.json.gz
    """
    from gputime.cli.inputs import opened
    from gputime.exporters.export import check_output, export
    from gputime.model.selection import Selection
    from gputime.reports.terminal import printable

    check_output(output, to, paths, force)
    with opened(*paths) as profile:
        for problem in export(
            profile, to, output, Selection(process=process, from_ns=from_ns, to_ns=to_ns)
        ):
            print(f"gputime: Incomplete: {printable(problem.message)}", file=sys.stderr)
