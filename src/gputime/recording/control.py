"""Opens and closes the recording window in every process of a running job."""

import socket
import time
from contextlib import suppress
from pathlib import Path

from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.renaming import nonce, replace_file
from gputime.system.processes import is_running
from gputime.units import listed

_START_UP_S, _PATIENCE_S = 3, 15
_SILENCE_S = 30  # a live collector writes every second


def set_recording(profile: Path, on: bool) -> int:
    """Returns once every live process has obeyed, with their number. Later ones obey as they start."""
    deadline = time.monotonic() + _START_UP_S  # `gputime run ... &` may be only starting
    while not layout.read_launches(profile):
        if time.monotonic() > deadline:
            raise GputimeError(
                f"There is no recording at {profile}.",
                "Name the -o PATH of a running `gputime run`.",
            )
        time.sleep(0.05)
    launchers = (each for each in layout.read_launches(profile) if each.end_ns is None)
    if not _live_processes(profile) and all(
        is_running(each.host, each.pid) is False for each in launchers
    ):
        raise GputimeError(
            f"Nothing is being recorded into {profile} any more.",
            "Start the program with `gputime run --paused PROGRAM`.",
        )
    command = f"{'start' if on else 'stop'}-{nonce()}"
    replace_file(profile / "control", command.encode())

    deadline = time.monotonic() + _PATIENCE_S
    while True:
        live = _live_processes(profile)
        silent = [each.name for each in live if not (each / f"obeyed-{command}").exists()]
        if not silent:
            break
        if time.monotonic() > deadline:
            raise GputimeError(
                f"No answer within {_PATIENCE_S} s from {listed(silent)}.",
                "A process that is stopped, as in a debugger, obeys when it runs again.",
            )
        time.sleep(0.02)
    for answer in (each for folder in live for each in folder.glob("obeyed-*")):
        answer.unlink(missing_ok=True)
    return len(live)


def _live_processes(profile: Path) -> list[Path]:
    return list(filter(_is_live, layout.process_folders(profile)))


def _is_live(folder: Path) -> bool:
    host, pid, _ = folder.name.rsplit("-", 2)
    written = [0.0]
    for log in folder.glob("*.log"):
        with suppress(FileNotFoundError):
            written.append(log.stat().st_mtime)
    if time.time() - max(written) > _SILENCE_S:
        return False
    this_host = socket.gethostname()
    return host != this_host.replace(".", "_") or bool(is_running(this_host, int(pid)))
