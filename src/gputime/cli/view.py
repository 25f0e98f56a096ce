import os
import socket
import sys
import threading
import webbrowser
from pathlib import Path

import click

from gputime.cli.options import PATH


@click.command("view")
@click.argument("paths", type=PATH, nargs=-1, metavar="[PROFILE]...")
@click.option("-o", "--output", type=PATH, help="Write one self-contained file instead of serving.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
def command(paths: tuple[Path, ...], output: Path | None, port: int, force: bool) -> None:
    """Show the timeline and the report in a browser.

    \b
    Examples:
      gputime view app.gputime
      gputime view trace.json.gz -o trace.html
    """
    if output:
        _write(paths, output, force)
    else:
        _serve(paths, port)


def _write(paths: tuple[Path, ...], output: Path, force: bool) -> None:
    from gputime.cli.inputs import opened
    from gputime.exporters.export import check_output, write_whole
    from gputime.units import format_time
    from gputime.viewer.standalone import MOST_EVENTS, standalone_page

    check_output(output, "html", paths, force)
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


def _serve(paths: tuple[Path, ...], port: int) -> None:
    from gputime.cli.inputs import opened
    from gputime.cli.stopping import stop_on_signals
    from gputime.viewer.server import Server

    with opened(*paths) as profile, Server(profile, port) as server:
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
