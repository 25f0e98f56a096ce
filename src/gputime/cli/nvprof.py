import sys
from pathlib import Path

import click

from gputime import __version__
from gputime.errors import GputimeError

_CANNOT_IMPORT = 20


class _Unparsed(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["arguments"] = args
        return []


@click.command("nvprof", cls=_Unparsed)
def command(arguments: list[str]) -> int:
    """Run with nvprof's flags and output, on any GPU."""
    from gputime.nvprof.flags import INVALID_OPTION, NvprofError, parse
    from gputime.nvprof.output import PREFIX
    from gputime.reports.terminal import printable

    if arguments[:1] == ["--install"]:
        from gputime.nvprof.shim import install

        folders = [each for each in arguments[1:] if each not in ("-f", "--force")]
        if len(folders) != 1 or folders[0].startswith("-"):
            raise click.UsageError("--install takes one folder, such as ~/.local/bin.")
        print(install(Path(folders[0]), force=len(arguments) > 2))
        return 0
    try:
        _run(arguments)
    except (NvprofError, GputimeError) as error:
        print(f"{PREFIX}Error: {printable(str(error))}", file=sys.stderr)
        if isinstance(error, GputimeError):
            return _CANNOT_IMPORT if "import-profile" in parse(arguments) else INVALID_OPTION
        if error.status == INVALID_OPTION:
            print(f'{PREFIX}Use "nvprof --help" to get more information.', file=sys.stderr)
        return error.status
    return 0


def _run(arguments: list[str]) -> None:
    from gputime.recording.program import signals_blocked

    with signals_blocked():  # DuckDB and NumPy start threads as they load
        from gputime.nvprof import listings, meaning, session
    from gputime.nvprof.flags import parse
    from gputime.nvprof.output import PREFIX, Output

    flags = parse(arguments)
    if "help" in flags:
        print(*listings.help_lines(), sep="\n")
    elif "version" in flags:
        print(f"nvprof: gputime {__version__}, with nvprof's flags and output")
    elif "query-metrics" in flags or "query-events" in flags:
        for flag in ("query-metrics", "query-events"):
            if flag in flags:
                print(*listings.available_lines(flag == "query-events"), sep="\n")
    else:
        for warning in meaning.warnings(flags) if "quiet" not in flags else ():
            print(f"{PREFIX}Warning: {warning}", file=sys.stderr)
        with Output(flags) as output:
            (session.import_and_print if "import-profile" in flags else session.run_and_print)(
                flags, output
            )
