import math
import sys
from pathlib import Path

import click

from gputime.cli.options import PATH, format_option


def _percent(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not math.isfinite(value):
        raise ValueError(f"{text} is not a number")
    return value


@click.command("diff")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@format_option("text", "json", "markdown")
@click.option(
    "--fail-above", type=_percent, metavar="PERCENT", help="Exit 1 if kernel time rose by more."
)
@click.option("--rows", type=click.IntRange(0, 2**62), metavar="N", help="Rows to show; 0 for all.")
@click.option("--full-names", is_flag=True, help="Do not shorten names.")
def command(
    old: Path, new: Path, format_: str, fail_above: float | None, rows: int | None, full_names: bool
) -> int:
    """Compare the kernels of two profiles, from any two tools.

    \b
    Examples:
      gputime diff before.gputime after.gputime
      gputime diff main.sqlite branch.json.gz --format markdown --fail-above 5
    """
    from gputime.cli.inputs import opened
    from gputime.reports.diff import diff
    from gputime.reports.diff_text import diff_lines, diff_markdown
    from gputime.reports.machine import write_json
    from gputime.reports.schema import DIFF, to_json
    from gputime.reports.terminal import width_of, write_lines

    with opened(old) as before, opened(new) as after:
        result = diff(before, after)
    if format_ == "json":
        write_json(to_json(result, DIFF), sys.stdout)
    elif format_ == "markdown":
        write_lines(diff_markdown(result, rows, full_names), sys.stdout)
    else:
        write_lines(diff_lines(result, width_of(sys.stdout), rows, full_names), sys.stdout)

    if fail_above is not None and result.rose_above(fail_above):
        print(f"gputime: Kernel time rose by more than {fail_above:g}%.", file=sys.stderr)
        return 1
    return 0
