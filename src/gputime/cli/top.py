import gc
import shutil
import sys
import time
from itertools import count
from pathlib import Path

import click

from gputime.cli.options import PATH

_SHORTEST_PAUSE_S = 1
_SHARE_OF_A_CORE = 0.04  # of which the processes' states may take half, and the analysis the rest
# The first line is cleared by itself, or tmux would keep each screen in its history.
_CLEAR = "\x1b[H\x1b[2K\x1b[B\x1b[J\x1b[H"


@click.command("top")
@click.argument("profile", type=PATH, required=False)
def command(profile: Path | None) -> None:
    """Watch a running recording: by default, the newest in this folder.

    It goes on until the recording ends, or until q or Ctrl-C. Into a pipe or a file, it writes one screen.

    \b
    Example:
      gputime --keep-last 10min -o job.gputime python train.py &
      gputime top job.gputime
    """
    from gputime.analyses.live import Watcher
    from gputime.cli.keys import is_pressed_within
    from gputime.cli.stopping import stop_on_signals
    from gputime.reports.terminal import width_of, write_lines
    from gputime.reports.top_text import top_lines
    from gputime.sources.opening import newest_profile

    watcher, is_live = Watcher(profile or newest_profile(Path())), sys.stdout.isatty()
    stop_on_signals(status_after_ctrl_c=0)
    next_analysis_s, pause_s = time.monotonic(), float(_SHORTEST_PAUSE_S)
    for look in count():
        began_s, began_cpu_s = time.monotonic(), time.process_time()
        with_analysis = began_s >= next_analysis_s
        now = watcher.look(with_analysis)
        lines = top_lines(now, width_of(sys.stdout), shutil.get_terminal_size((0, 45)).lines)
        sys.stdout.write(_CLEAR * is_live)
        write_lines(lines, sys.stdout)
        if now.has_ended or not is_live:
            return
        if with_analysis:
            gc.collect()  # each analysis leaves a few cycles that hold large arrays
        work_s = time.process_time() - began_cpu_s if look else 0  # the first also loads modules
        next_analysis_s = max(next_analysis_s, began_s) + work_s / _SHARE_OF_A_CORE
        if not with_analysis:
            pause_s = max(_SHORTEST_PAUSE_S, 2 * work_s / _SHARE_OF_A_CORE)
        if is_pressed_within(pause_s, "q"):
            return
