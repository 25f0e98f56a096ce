import sys
from pathlib import Path

import click

from gputime.cli.options import PATH, format_option


@click.command("query")
@click.argument("paths", type=PATH, nargs=-1, metavar="PROFILE...")
@click.argument("sql")
@format_option("text", "json", "csv")
def command(paths: tuple[Path, ...], sql: str, format_: str) -> None:
    """Run one SELECT over a profile's tables, in DuckDB's SQL.

    \b
    Examples:
      gputime query app.gputime 'SHOW TABLES'
      gputime query app.gputime 'DESCRIBE kernels'
      gputime query app.gputime 'SELECT layer, sum(end_ns - start_ns) FROM origins GROUP BY layer'
      gputime query app.gputime 'SELECT name, max(registers) FROM kernels GROUP BY name'
    """
    from gputime.analyses.capture.losses import damage_problems
    from gputime.analyses.model_tables import with_model_tables
    from gputime.cli.inputs import opened
    from gputime.cli.output import print_result
    from gputime.reports.terminal import printable
    from gputime.reports.wording.capture import describe_problems

    if not paths:
        raise click.UsageError("Give a profile and then the SQL.")
    with opened(*paths) as profile:
        for problem in describe_problems([*profile.manifest.problems, *damage_problems(profile)]):
            print(f"gputime: {printable(problem.message)}", file=sys.stderr)
        print_result(with_model_tables(profile).query(sql), format_)
