import sys
from pathlib import Path

import click

from gputime.cli.options import PATH, format_option


@click.command("metrics")
@click.argument("word", default="")
@click.option("--chip", metavar="NAME", help="Such as GH100 or GA102; this needs no GPU.")
@click.option("--cupti", type=PATH, help="Ask this CUPTI instead of the best that is found.")
@format_option("text", "json", "csv")
def command(word: str, chip: str | None, cupti: Path | None, format_: str) -> None:
    """List the names that --metrics takes. With WORD, list those that have it in their name or description.

    \b
    Examples:
      gputime metrics occupancy
      gputime metrics --chip GA100 dram__bytes
    """
    from msgspec.structs import astuple, replace

    from gputime.cli.output import print_result
    from gputime.counters.catalogue import find_entries
    from gputime.profile.profile import Result

    entries, remark = find_entries(word, chip, cupti)
    if format_ == "text":
        entries = [replace(each, unit=each.unit or "") for each in entries]
    print_result(Result(("name", "kind", "unit", "description"), map(astuple, entries)), format_)
    if remark:
        print(f"gputime: {remark}", file=sys.stderr)
