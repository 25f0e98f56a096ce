import gc
import shutil
import sys
import time
from itertools import count
from pathlib import Path

import click

from gputime.cli.options import PATH

_SHORTEST_PAUSE_S, _PAUSE_PER_WORK = 1, 25  # which keeps it to 4% of a core
# The first line is cleared by itself, or tmux would keep each screen in its history.
_CLEAR = "\x1b[H\x1b[2K\x1b[B\x1b[J\x1b[H"


@click.command("top")
@click.argument("profile", type=PATH, required=False)
def command(profile: Path | None) -> None:
    """Watch a running recording: by default, the newest in this folder.

    It goes on until the recording ends, or until Ctrl-C. Into a pipe or a file, it writes one screen.

    \b
    Example:
      gputime --keep-last 10min -o job.gputime python train.py &
      gputime top job.gputime
    """
    from gputime.analyses.live import Watcher
    from gputime.cli.stopping import stop_on_signals
    from gputime.reports.terminal import width_of, write_lines
    from gputime.reports.top_text import top_lines
    from gputime.sources.opening import newest_profile

    watcher, is_live = Watcher(profile or newest_profile(Path())), sys.stdout.isatty()
    stop_on_signals(status_after_ctrl_c=0)
    for look in count():
        began_s = time.process_time()
        now = watcher.look()
        lines = top_lines(now, width_of(sys.stdout), shutil.get_terminal_size((0, 45)).lines)
        sys.stdout.write(_CLEAR * is_live)
        write_lines(lines, sys.stdout)
        if now.has_ended or not is_live:
            return
        gc.collect()  # each look leaves a few cycles that hold large arrays
        work_s = time.process_time() - began_s if look else 0  # the first also loads modules
        time.sleep(max(_SHORTEST_PAUSE_S, _PAUSE_PER_WORK * work_s))
