"""The `gputime` command: finds the subcommand, and turns errors into one message."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import click
from click.shell_completion import CompletionItem

from gputime import __version__
from gputime.cli.streams import prepare_streams
from gputime.errors import GputimeError, LaunchError
from gputime.profile.scratch import undo_everything, uninterrupted
from gputime.system.shortages import explain_shortage, require_address_space
from gputime.system.tuning import keep_freed_memory, use_one_blas_thread

COMMANDS = (
    "run",
    "attach",
    "start",
    "stop",
    "top",
    "report",
    "view",
    "query",
    "diff",
    "export",
    "metrics",
    "doctor",
    "demo",
    "nvprof",
)
_START_PROGRAMS = {"run", "demo", "doctor", "nvprof"}
_READ_PROFILES = {"attach", "top", "report", "view", "query", "diff", "export", "demo", "nvprof"}
_HANDLE_SIGNALS = {"run", "attach"}
_OWN_OPTIONS = ("--help", "-h", "--version")
_FAILURE, _RUN_FAILURE, _INTERRUPTED, _PIPE_CLOSED = 2, 125, 130, 141


class _LazyCommands(click.Group):
    """Imports a command only when it is used, so that `run` starts its program at once."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"gputime.cli.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _with_command(args))  # completion does not pass main()

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # which click would turn into status 1
            _exit(_PIPE_CLOSED)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        own = super().shell_complete(ctx, incomplete)
        if incomplete.startswith("-") and (run := self.get_command(ctx, "run")):
            return run.shell_complete(click.Context(run), incomplete) or own
        return own or [CompletionItem(incomplete, type="file")]


def _with_command(arguments: list[str]) -> list[str]:
    is_named = not arguments or arguments[0] in (*COMMANDS, *_OWN_OPTIONS)
    return arguments if is_named else ["run", *arguments]


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gputime")
def gputime() -> None:
    """Says where a CUDA program's time went.

    \b
    Examples:
      gputime ./app --its-flag     the same as `gputime run ./app --its-flag`
      gputime python train.py
      gputime report               the newest profile in this folder
    """


def main() -> NoReturn:
    prepare_streams()
    arguments = _with_command(sys.argv[1:])
    failure = _RUN_FAILURE if arguments[:1] == ["run"] else _FAILURE
    if not _START_PROGRAMS & set(arguments[:1]):  # their programs must not inherit this
        use_one_blas_thread()
        keep_freed_memory()
    gc.set_threshold(100_000)  # imports and importers make many objects, and hardly a cycle
    try:
        if arguments and arguments[0] in COMMANDS and arguments[0] not in _HANDLE_SIGNALS:
            from gputime.cli.stopping import stop_on_signals

            stop_on_signals()
        if _READ_PROFILES & set(arguments[:1]):
            require_address_space()
        status = gputime.main(arguments or ["--help"], "gputime", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        command = f"gputime {arguments[0]}" if arguments[0] in COMMANDS else "gputime"
        _fail(f"{error.format_message()} See `{command} --help`.", failure)
    except GputimeError as error:
        _fail(str(error), error.status if isinstance(error, LaunchError) else failure)
    except (click.Abort, KeyboardInterrupt):
        _exit(_INTERRUPTED)
    except BrokenPipeError:
        _exit(_PIPE_CLOSED)
    except Exception as error:
        _fail(_explain(error), failure)
    _exit(status or 0)


def _explain(error: Exception) -> str:
    """Raises the error again if it is a fault of ours, whose traceback is what a bug report needs."""
    has_path = isinstance(error, OSError) and error.filename
    if not has_path and (shortage := explain_shortage(error)):
        return str(shortage)
    if not isinstance(error, OSError):
        raise error
    place = f"{error.filename}: " if has_path else ""
    return f"{place}{error.strerror or error}. Check the path, its permissions and the disk."


def _fail(message: str, status: int) -> NoReturn:
    from gputime.reports.terminal import printable

    lines = (printable(line.removeprefix(" ")) for line in f"gputime: {message}".split("\n"))
    with suppress(OSError):
        sys.stdout.flush()
    with suppress(OSError), uninterrupted():  # an error that stopping has caused is not news
        print(*lines, sep="\n", file=sys.stderr)
    _exit(status)


def _exit(status: int) -> NoReturn:
    with suppress(OSError):
        sys.stderr.flush()
    undo_everything()
    os._exit(status)  # everything is closed, and unloading DuckDB and NumPy takes a while
