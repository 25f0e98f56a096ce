import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputime.cli.options import PATH

if TYPE_CHECKING:
    from gputime.viewer.routes import Route


@click.command("view")
@click.argument("paths", type=PATH, nargs=-1, metavar="[PROFILE]...")
@click.option("-o", "--output", type=PATH, help="Write one self-contained file instead of serving.")
@click.option("--diff", is_flag=True, help="Compare two profiles, the old one first.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
def command(
    paths: tuple[Path, ...], output: Path | None, diff: bool, port: int, force: bool
) -> None:
    """Show the timeline and the report in a browser.

    \b
    Examples:
      gputime view app.gputime
      gputime view trace.json.gz -o trace.html
      gputime view before.gputime after.gputime --diff
    """
    if diff and len(paths) != 2:
        raise click.UsageError("--diff needs two profiles: the old one, and then the new one.")
    if output:
        _write(paths, output, diff, force)
    elif diff:
        _serve(port, _diff_page(*paths), {})
    else:
        from gputime.cli.inputs import opened
        from gputime.viewer.page import page
        from gputime.viewer.routes import Routes

        with opened(*paths) as profile, closing(Routes(profile)) as routes:
            _serve(port, page(), routes.by_path)


def _diff_page(old: Path, new: Path) -> str:
    from gputime.cli.inputs import opened
    from gputime.viewer.standalone import diff_page

    with opened(old) as before, opened(new) as after:
        return diff_page(before, after)


def _write(paths: tuple[Path, ...], output: Path, diff: bool, force: bool) -> None:
    from gputime.cli.inputs import opened
    from gputime.exporters.export import check_output, write_whole
    from gputime.units import format_time
    from gputime.viewer.standalone import MOST_EVENTS, standalone_page

    check_output(output, "html", paths, force)
    if diff:
        page, merged_below_ns = _diff_page(*paths), 0
    else:
        with opened(*paths) as profile:
            page, merged_below_ns = standalone_page(profile)

    def write(draft: Path) -> None:
        draft.write_text(page, "utf-8")

    write_whole(output, write)
    if merged_below_ns:
        print(
            f"gputime: There are over {MOST_EVENTS:,} events, so the timeline merges those shorter than "
            f"{format_time(merged_below_ns)}. Without -o, every one can be seen.",
            file=sys.stderr,
        )


def _serve(port: int, page: str, routes: Mapping[str, "Route"]) -> None:
    from gputime.cli.stopping import stop_on_signals
    from gputime.viewer.server import Server

    with Server(port, page, routes) as server:
        stop_on_signals(status_after_ctrl_c=0)  # this is how a server is meant to end
        print(server.url, flush=True)
        forward = f"{server.server_port}:127.0.0.1:{server.server_port}"
        print(
            f"From another machine, first run `ssh -L {forward} {socket.gethostname()}`. Ctrl-C stops.",
            file=sys.stderr,
        )
        has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if has_screen and sys.stdout.isatty() and "SSH_CONNECTION" not in os.environ:
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
