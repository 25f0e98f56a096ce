import sys
from dataclasses import replace
from pathlib import Path

import click

from gputime.cli.options import ASPECTS, MOMENT, PATH, STEPS, Count, format_option

_SORT_KEYS = ("total", "calls", "mean", "median", "min", "max", "name")


@click.command("report")
@click.argument("paths", type=PATH, nargs=-1, metavar="[PROFILE]...")
@format_option("text", "json", "json-short", "csv", "markdown")
@click.option("--rows", type=Count(), metavar="N", help="Rows a table; 0 for all.")
@click.option("--sort", type=click.Choice(_SORT_KEYS), default="total")
@click.option("--full-names", is_flag=True, help="Do not shorten names.")
@click.option("--by", type=click.Choice(ASPECTS), help="Group the GPU time by this.")
@click.option(
    "--step", "steps", type=STEPS, metavar="N|A-B", help="Only these steps, counted from 0."
)
@click.option("--whole-run", is_flag=True, help="Give totals of the whole run, not of one step.")
@click.option(
    "--unfold", is_flag=True, help="Show libraries' lines, each layer, and each start-up query."
)
@click.option("--critical-path", is_flag=True, help="Show what decides the length of a step.")
@click.option("--trace", is_flag=True, help="A row for each event, in time order.")
@click.option(
    "--ranks", "only_ranks", is_flag=True, help="Only compare the ranks, each read by itself."
)
@click.option(
    "--cluster", metavar="ADDRESS", help="Compare the ranks on this Dask scheduler's workers."
)
@click.option("--kernel", metavar="TEXT", help="Only kernels whose name contains this.")
@click.option("--range", "range_", metavar="NAME", help="Only what this range launched.")
@click.option("--layer", metavar="TEXT", help="Only the work of layers whose name contains this.")
@click.option("--device", type=int, metavar="N", help="Only the work on this GPU.")
@click.option("--process", type=int, metavar="N", help="Only this process, by number or pid.")
@click.option("--from", "from_ns", type=MOMENT, help="Only from this time, such as 1.5s.")
@click.option("--until", "to_ns", type=MOMENT, help="Only up to this time.")
@click.option(
    "--what-if",
    multiple=True,
    metavar="WHAT=Nx",
    help="Project the time with faster kernels, copies, communication, launches, kernel:NAME, "
    "or more cores, compute or bandwidth.",
)
def command(
    paths: tuple[Path, ...],
    format_: str,
    rows: int | None,
    sort: str,
    full_names: bool,
    by: str | None,
    steps: tuple[int, int] | None,
    whole_run: bool,
    unfold: bool,
    critical_path: bool,
    trace: bool,
    only_ranks: bool,
    cluster: str | None,
    kernel: str | None,
    range_: str | None,
    layer: str | None,
    device: int | None,
    process: int | None,
    from_ns: int | None,
    to_ns: int | None,
    what_if: tuple[str, ...],
) -> None:
    """Report on a profile: by default, the newest in this folder.

    Files of nvprof, Nsight Systems and torch.profiler open too; several as the ranks of one job.

    \b
    Examples:
      gputime report
      gputime report --by layer --layer self_attn
      gputime report --step 12
      gputime report --critical-path --by line
      gputime report --format json-short
      gputime report app.gputime --rows 30 --sort calls --full-names
      gputime report --range step --kernel gemm --format json
      gputime report --what-if kernels=6x --what-if copies=2x
      gputime report --trace --from 2s --until 2.1s
      gputime report job.gputime --ranks --cluster tcp://head:8786
    """
    from gputime.analyses import trace as tracing
    from gputime.analyses.report import ReportOptions
    from gputime.analyses.what_if.changes import parse_change
    from gputime.cli.inputs import opened
    from gputime.cli.output import print_ranks, print_report, print_result
    from gputime.model.selection import Selection, select
    from gputime.reports.report import build_report
    from gputime.reports.rows_text import trace_lines
    from gputime.reports.terminal import width_of, write_lines

    if trace and (sort != "total" or what_if):
        raise click.UsageError("--trace is in time order, and has no --sort or --what-if.")
    if format_ in ("markdown", "json-short") and (trace or only_ranks):
        raise click.UsageError(f"--format {format_} is for the report, not for --trace or --ranks.")
    if steps and (whole_run or from_ns is not None or to_ns is not None):
        raise click.UsageError("--step cannot be combined with --whole-run, --from or --until.")
    if (by or steps) and (trace or only_ranks):
        raise click.UsageError("--by and --step cannot be combined with --trace or --ranks.")
    if steps and format_ == "csv" and not by:
        raise click.UsageError("The CSV covers the whole run. With --step, add --by, or use JSON.")
    if what_if and format_ == "csv":
        raise click.UsageError("--what-if needs the text or the JSON format.")
    selection = Selection(kernel, range_, device, process, from_ns, to_ns, layer)
    if critical_path and (trace or only_ranks or not selection.keeps_all_work):
        raise click.UsageError(
            "--critical-path follows all the work, so it has no --trace, --ranks, --kernel, --range or --layer."
        )
    if critical_path and format_ in ("csv", "json-short"):
        raise click.UsageError("--critical-path needs the text, JSON or Markdown format.")
    changes = list(map(parse_change, what_if))
    ranks = None
    if only_ranks or cluster:
        if trace or format_ == "csv" or selection != Selection():
            raise click.UsageError(
                "Ranks are compared whole, as text or JSON: with no filter and no --trace."
            )
        from gputime.cluster.running import rank_report
        from gputime.sources.opening import newest_profile

        ranks = rank_report(paths or [newest_profile(Path())], cluster)
    if only_ranks:
        print_ranks(ranks, format_, rows, full_names)
        return
    with opened(*paths) as profile:
        if not trace:
            options = ReportOptions(
                selection, sort, unfold, changes, not cluster, by, steps, whole_run, critical_path
            )
            report = build_report(profile, options)
            print_report(
                replace(report, ranks=ranks or report.ranks), options, format_, rows, full_names
            )
            return
        events = tracing.trace(select(profile, selection), rows)
        if format_ == "text":
            write_lines(trace_lines(events, width_of(sys.stdout), full_names), sys.stdout)
        else:
            print_result(events.events, format_)
