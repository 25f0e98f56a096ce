"""Opens a profile folder: finished, abandoned or still being written. It is never modified."""

import re
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.database import Connection, connect
from gputime.profile.kept import without_stragglers
from gputime.profile.metadata import Invocation, Manifest, read_json
from gputime.profile.parts import Part, read_part
from gputime.profile.process import Process, assemble_process
from gputime.profile.profile import Profile
from gputime.profile.sampling import Sampling
from gputime.recording.conversion import convert_segment, read_segment
from gputime.recording.liveness import SILENCE_S, process_is_running
from gputime.units import counted

_MOST_COPIES = 10


def open_folder(folder: Path, scratch: Path, name: str, only: str = "*") -> Profile:
    """`only` is a pattern for the folders of the processes that are wanted."""
    manifest = layout.read_manifest(folder)
    folder = folder.resolve()
    # Before the logs: a launch that has ended by now has no log that is still growing.
    launch_count = len(layout.invocation_files(folder))
    invocations = layout.read_invocations(folder)
    converter = cache(lambda: connect(scratch, folders=[scratch]))  # most profiles have no log left
    may_vanish = any(each.options.keep_last_ns and each.end_ns is None for each in invocations)

    def read(own: Path) -> Process:
        return _read_process(
            _snapshot(own, scratch) if may_vanish else own, scratch / own.name, converter
        )

    processes = []
    for each in layout.process_folders(folder, only):
        # The launcher converts the last log only of a process that it knows to have ended.
        has_log = any(each.glob("*.log"))
        process = read(each)
        was_running = has_log and _seems_alive(process, manifest, invocations)
        processes.append(replace(process, was_running=was_running, folder=each))
    # Those of an import keep the order of their folders' names.
    processes.sort(
        key=lambda each: (each.state.rank or 0, (each.state.start_ns or 0) if invocations else 0)
    )
    logs = [
        replace(read(each), folder=each)
        for each in (layout.samples_folders(folder) if only == "*" else ())
    ]
    files = [
        file.path for each in processes + logs for table in each.files.values() for file in table
    ]
    damage = ["a launch file"] * (launch_count - len(invocations))
    missing = max((each.processes for each in invocations), default=0) - len(processes)
    if missing > 0 and only == "*":
        damage.append(f"the folders of {counted(missing, 'process', 'processes')}")
    numbered, database = dict(enumerate(processes)), connect(scratch, files=files)
    profile = Profile(
        name=name,
        manifest=manifest,
        invocations=invocations,
        processes=numbered,
        database=database,
        sampling=Sampling(logs, numbered, database),
        damage=damage,
    )
    return without_stragglers(profile)


def profile_of_parts(
    process_folder: Path, invocation_id: str, parts: Sequence[Part], database: Connection
) -> Profile:
    """Returns a profile of one process that has only these parts, which are trusted. Raises OSError or ValueError."""
    folder = process_folder.parent
    invocation = read_json(layout.invocation_file(folder, invocation_id), Invocation)
    process = replace(assemble_process(parts, [], verify=False), folder=process_folder)
    return without_stragglers(
        Profile(str(folder), layout.read_manifest(folder), [invocation], {0: process}, database)
    )


def _snapshot(folder: Path, scratch: Path) -> Path:
    """Copies a process whose old parts are being dropped. It tries again if any went meanwhile."""
    copy = scratch / f"copy-of-{folder.name}"
    for _ in range(_MOST_COPIES):
        dropped = layout.last_dropped(folder)
        try:
            shutil.copytree(
                folder, copy, symlinks=True, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True
            )
        except shutil.Error:
            continue
        if layout.last_dropped(folder) == dropped:
            break
    return copy


def _seems_alive(process: Process, manifest: Manifest, invocations: list[Invocation]) -> bool:
    state, origin_ns = process.state, manifest.origin_unix_ns
    if origin_ns is None or state.ended or not state.pid:
        return False
    silent_ns = abs(time.time_ns() - origin_ns - (state.end_ns or state.start_ns or 0))
    return (
        silent_ns < SILENCE_S * 10**9
        and process_is_running(state.host, state.pid, invocations) is not False
    )


def _read_process(folder: Path, scratch: Path, converter: Callable[[], Connection]) -> Process:
    dropped = layout.last_dropped(folder)
    numbers = [each for each in layout.segment_numbers(folder) if each > dropped]
    parts, damage = [], []
    for number in [dropped] * (dropped >= 0) + numbers:
        try:
            if number == dropped:
                parts.append(read_part(layout.kept_folder(folder, dropped)))
            elif part := _read_segment(folder, number, scratch, converter):
                parts.append(part)
        except (PermissionError, FileNotFoundError, ValueError) as error:
            damage.append(f"segment {number} ({error})")
    if numbers and (missing := numbers[-1] - dropped - len(numbers)):
        damage.append(f"{missing} missing of {numbers[-1] + 1} segments")
    markers = (re.fullmatch(r"write-error-(\d{1,3})", path.name) for path in folder.iterdir())
    return assemble_process(parts, damage, [int(marker[1]) for marker in markers if marker])


def _read_segment(
    folder: Path, number: int, scratch: Path, converter: Callable[[], Connection]
) -> Part | None:
    """None for a log that was created and not yet written to."""
    log, converted = layout.log_file(folder, number), layout.part_folder(folder, number)
    if converted.exists():
        return read_part(converted)
    try:
        if log.lstat().st_size == 0:
            return None
        segment = read_segment(log)
    except FileNotFoundError:  # the launcher has converted it this moment
        return read_part(converted)
    try:
        scratch.mkdir(exist_ok=True)
        return convert_segment(
            converter(), segment, layout.part_folder(scratch, number), is_ours=False
        )
    except OSError as error:
        raise GputimeError(
            f"Cannot convert {log} in the temporary folder: {error}.",
            "Set TMPDIR to a folder with free space.",
        ) from None
