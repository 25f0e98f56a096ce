"""Opens and closes the recording window in every process of a running job."""

import socket
import time
from contextlib import suppress
from pathlib import Path

from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.metadata import Invocation
from gputime.profile.renaming import nonce, replace_file
from gputime.recording.liveness import SILENCE_S, launcher_is_running, process_is_running
from gputime.units import listed

_START_UP_S, _PATIENCE_S = 3, 15


def set_recording(profile: Path, on: bool) -> int:
    """Returns once every live process has obeyed, with their number. Later ones obey as they start."""
    deadline = time.monotonic() + _START_UP_S  # `gputime run ... &` may be only starting
    while not (invocations := layout.read_invocations(profile)):
        if time.monotonic() > deadline:
            raise GputimeError(
                f"There is no recording at {profile}.",
                "Name the -o PATH of a running `gputime run`.",
            )
        time.sleep(0.05)
    have_ended = all(launcher_is_running(each) is False for each in invocations)
    if have_ended and not _live_processes(profile, invocations):
        raise GputimeError(
            f"Nothing is being recorded into {profile} any more.",
            "Start the program with `gputime run --paused PROGRAM`.",
        )
    command = f"{'start' if on else 'stop'}-{nonce()}"
    replace_file(profile / "control", command.encode())

    deadline = time.monotonic() + _PATIENCE_S
    while True:
        live = _live_processes(profile, invocations)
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


def _live_processes(profile: Path, invocations: list[Invocation]) -> list[Path]:
    return [each for each in layout.process_folders(profile) if _is_live(each, invocations)]


def _is_live(folder: Path, invocations: list[Invocation]) -> bool:
    host, pid, _ = folder.name.rsplit("-", 2)
    written = [0.0]
    for log in folder.glob("*.log"):
        with suppress(FileNotFoundError):
            written.append(log.stat().st_mtime)
    if time.time() - max(written) > SILENCE_S:
        return False
    this_host = socket.gethostname()
    is_here = host == this_host.replace(".", "_")
    return not is_here or process_is_running(this_host, int(pid), invocations) is not False
