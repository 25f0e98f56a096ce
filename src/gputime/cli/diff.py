import math
import sys
from pathlib import Path

import click

from gputime.cli.options import ASPECTS, PATH, Count, format_option

_GATES = {"kernels": "Kernel time", "step": "The step time", "memory": "Peak memory"}


def _gate(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    percent = float(number.removesuffix("%"))
    if not math.isfinite(percent) or (name and name not in _GATES):
        raise ValueError(f"{text} is not a percentage, step=PERCENT or memory=PERCENT")
    return name or "kernels", percent


@click.command("diff")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@format_option("text", "json", "markdown")
@click.option("--by", type=click.Choice(ASPECTS), help="Say where the change came from by this.")
@click.option(
    "--fail-above",
    "gates",
    type=_gate,
    multiple=True,
    metavar="[step=|memory=]PERCENT",
    help="Exit 1 if the step time, the peak memory or else the total kernel time rose by more.",
)
@click.option("--rows", type=Count(), metavar="N", help="Rows to show; 0 for all.")
@click.option("--full-names", is_flag=True, help="Do not shorten names.")
def command(
    old: Path,
    new: Path,
    format_: str,
    by: str | None,
    gates: tuple[tuple[str, float], ...],
    rows: int | None,
    full_names: bool,
) -> int:
    """Compare two profiles, from any two tools. It gives the step, the memory, and what changed them.

    \b
    Examples:
      gputime diff before.gputime after.gputime
      gputime diff before.gputime after.gputime --by kind --fail-above step=5
      gputime diff main.sqlite branch.json.gz --format markdown --fail-above 5
    """
    from gputime.cli.inputs import opened
    from gputime.reports.diff import diff
    from gputime.reports.diff_text import diff_lines, diff_markdown
    from gputime.reports.machine import write_json
    from gputime.reports.schema import DIFF, to_json
    from gputime.reports.terminal import width_of, write_lines

    with opened(old) as before, opened(new) as after:
        result = diff(before, after, by)
    if format_ == "json":
        write_json(to_json(result, DIFF), sys.stdout)
    elif format_ == "markdown":
        write_lines(diff_markdown(result, rows, full_names), sys.stdout)
    else:
        write_lines(diff_lines(result, width_of(sys.stdout), rows, full_names), sys.stdout)

    failed = [(name, percent) for name, percent in gates if result.rose_above(percent, name)]
    for name, percent in failed:
        print(f"gputime: {_GATES[name]} rose by more than {percent:g}%.", file=sys.stderr)
    if not failed and gates and all(name == "kernels" for name, _ in gates) and result.step:
        print(
            "gputime: This gate checked only the kernel time. `--fail-above step=N` checks the step.",
            file=sys.stderr,
        )
    return 1 if failed else 0
