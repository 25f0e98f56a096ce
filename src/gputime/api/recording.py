import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from gputime.analyses.capture.losses import damage_problems
from gputime.api.profile import PathName, Profile
from gputime.errors import GputimeError
from gputime.exporters.own_format import write_profile
from gputime.model.selection import Selection, select
from gputime.profile.scratch import scratch_folder
from gputime.recording.environment import inherited_setting
from gputime.recording.in_process import Span, outer_profile, recording_into
from gputime.reports.wording.capture import describe_problems
from gputime.sources.folders import open_folder


@contextmanager
def record(path: PathName | None = None) -> Iterator[Profile]:
    """Records what this process does on the GPU inside a `with` block, and waits for that work.

    The profile can be read after the block, also after an exception. With a path, it is kept there.
    """
    profile = Profile()
    if path is None:
        scratch = profile._resources.enter_context(scratch_folder())
        path = Path(scratch, "recording.gputime")
    folder, span = Path(path).absolute(), Span()
    if os.path.lexists(folder):
        raise GputimeError(f"{path} exists, and is never overwritten.", "Choose another path.")
    try:
        with recording_into(folder, span):
            yield profile
    finally:
        if span.to_ns is not None:
            if outer := outer_profile():
                _copy_span(outer, span.from_ns, span.to_ns, folder)
            profile._open(folder)


def _copy_span(outer: Path, from_ns: int, to_ns: int, folder: Path) -> None:
    """Copies the span out of the recording that `gputime run` is making of this process."""
    with scratch_folder() as scratch:
        whole = open_folder(outer, scratch, str(outer), f"*-{os.getpid()}-????????")
        with whole.database:
            ended = {
                number: replace(each, state=structs.replace(each.state, ended=True, end_ns=to_ns))
                for number, each in whole.processes.items()
                if each.state.host == socket.gethostname()
            }
            invocations = [
                structs.replace(each, start_ns=from_ns, end_ns=to_ns, ranks=None, unrecorded=[])
                for each in whole.invocations
                if each.id == inherited_setting("LAUNCHER")
            ]
            own = replace(whole, processes=ended, invocations=invocations)
            manifest = structs.replace(
                whole.manifest,
                from_ns=from_ns,
                to_ns=to_ns,
                problems=describe_problems(damage_problems(own)),
            )
            write_profile(select(own, Selection(from_ns=from_ns, to_ns=to_ns)), manifest, folder)
