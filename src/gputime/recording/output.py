"""Makes, joins or replaces the folder that a recording goes into."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from gputime import __version__
from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.metadata import FORMAT_VERSION, Invocation, Manifest, write_json
from gputime.profile.renaming import nonce, rename
from gputime.profile.unrecorded import marker_files
from gputime.recording.earlier_run import find_seat, has_every_rank_ended, is_same_job
from gputime.recording.invocation_ids import new_invocation_id
from gputime.recording.job import Job
from gputime.recording.liveness import launcher_is_running
from gputime.recording.own_processes import OwnProcesses

LOCK = ".lock"


@dataclass(frozen=True)
class Claim:
    path: Path
    origin_unix_ns: int
    invocation: Invocation  # as it was saved there


def claim(named: Path | None, job: Job, invocation: Invocation, force: bool = False) -> Claim:
    """Creates, joins or replaces a profile, and saves the launcher's file in it.

    All the ranks of a job may do so at the same time. If an earlier run in the same job has the
    name and is not to be replaced, a number is added to it.
    """
    first = named or Path(f"{_program_name(invocation.command)}-{job.id}.gputime")
    paths = (first.with_stem(f"{first.stem}-{run}") if run > 1 else first for run in count(1))
    while True:
        path = next(paths)
        try:
            claimed = _claim(path, job, invocation, force and bool(named))
        except OSError as error:
            raise GputimeError(
                f"Cannot write the profile {path}: {error.strerror}.",
                "Choose a place that you can write to with -o PATH.",
            ) from None
        if claimed:
            return claimed
        if path == named and not _is_of_this_job(layout.read_manifest(path), job):
            raise GputimeError(
                f"{path} already holds another job's profile.",
                "Choose another name with -o PATH, or add --force to replace it.",
            )


def _is_of_this_job(manifest: Manifest, job: Job) -> bool:
    return manifest.job == job.id or manifest.allocation == job.allocation is not None


def _claim(path: Path, job: Job, invocation: Invocation, force: bool) -> Claim | None:
    """Returns None if the profile holds another run, which is to be kept."""
    if force and path.is_dir() and not any(path.iterdir()):
        with suppress(OSError):
            path.rmdir()
    if not os.path.lexists(path) and (created := _create(path, job, invocation)):
        return created
    if not layout.is_profile(path):
        raise GputimeError(
            f"{path} exists and is not a gputime profile, so it is never overwritten.",
            "Choose another name with -o PATH.",
        )
    if not force and layout.read_manifest(path).job != job.id:
        return None
    # Ranks that only join cannot take each other's places, so a large job need not queue here.
    only_joins = not force and job.rank is not None and (job.size or 1) > 1 and not job.may_be_alone
    with nullcontext() if only_joins else _locked(path):
        return _join_or_replace(path, job, invocation, force)


def _create(path: Path, job: Job, invocation: Invocation) -> Claim | None:
    """Returns None if another launcher created the folder first."""
    draft = path.with_name(f".gputime-{nonce()}")
    draft.mkdir()
    try:
        begun = _begin(draft, job, invocation)
        rename(draft, path)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        if not os.path.lexists(path):
            raise
        return None
    return Claim(path, begun.origin_unix_ns, begun.invocation)


def _begin(folder: Path, job: Job, invocation: Invocation) -> Claim:
    manifest = Manifest(
        FORMAT_VERSION, f"gputime {__version__}", job.id, time.time_ns(), allocation=job.allocation
    )
    write_json(folder / layout.MANIFEST, manifest)
    return _enter(folder, manifest, invocation, find_seat(folder, job, invocation.host).rank)


def _enter(folder: Path, manifest: Manifest, invocation: Invocation, rank: int | None) -> Claim:
    origin_unix_ns = manifest.origin_unix_ns or 0
    invocation = replace(
        invocation, id=new_invocation_id(rank), rank=rank, start_ns=time.time_ns() - origin_unix_ns
    )
    write_json(layout.invocation_file(folder, invocation.id), invocation)
    return Claim(folder, origin_unix_ns, invocation)


def _join_or_replace(path: Path, job: Job, invocation: Invocation, force: bool) -> Claim | None:
    manifest = layout.read_manifest(path)
    seat = find_seat(path, job, invocation.host) if is_same_job(path, manifest, job) else None
    if seat and not seat.occupants:
        return _enter(path, manifest, invocation, seat.rank)
    if not force:
        return None
    earlier_run = max(each.run for each in seat.occupants) if seat else 0
    if not seat or has_every_rank_ended(path, earlier_run):
        _remove_recording(path)
        return _begin(path, job, invocation)
    # Other ranks are still in the earlier run, or in this one already. Each replaces its own part.
    _refuse_if_running(path, seat.occupants)
    claimed = _enter(path, manifest, replace(invocation, run=earlier_run + 1), seat.rank)
    for occupant in seat.occupants:
        _remove_launcher(path, occupant)
    return claimed


def _remove_recording(path: Path) -> None:
    """Deletes the recording's files, and keeps any that the user added to the folder."""
    _refuse_if_running(path, layout.read_invocations(path))
    for folder in [*layout.process_folders(path), *layout.samples_folders(path)]:
        shutil.rmtree(folder)
    for file in [*layout.invocation_files(path), *marker_files(path)]:
        file.unlink()


def _remove_launcher(path: Path, invocation: Invocation) -> None:
    for folder in OwnProcesses(path, invocation.id).folders(program_ended=True):
        if _launcher_of(folder) in (invocation.id, None):
            shutil.rmtree(folder)
    shutil.rmtree(layout.samples_folder(path, invocation.id), ignore_errors=True)
    layout.invocation_file(path, invocation.id).unlink()


def _launcher_of(process_folder: Path) -> str | None:
    """Returns None if the folder does not say, and only its name speaks for it."""
    # Only here, because they load NumPy and DuckDB, for which the program should not have to wait.
    from gputime.profile.parts import read_part
    from gputime.recording.conversion import read_segment

    with suppress(OSError, ValueError):
        return read_part(layout.part_folder(process_folder, 0)).index.process.invocation
    with suppress(OSError, ValueError):
        return read_segment(layout.log_file(process_folder, 0)).header.launcher
    return None


def _refuse_if_running(path: Path, invocations: Sequence[Invocation]) -> None:
    for invocation in filter(launcher_is_running, invocations):
        raise GputimeError(
            f"{path} is still being recorded, by pid {invocation.pid}.",
            "Wait for that run to end, or choose another name with -o PATH.",
        )


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
    descriptor = os.open(path / LOCK, flags, 0o666)
    try:
        with suppress(OSError):  # some cluster file systems are mounted without locks
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
            else:
                os.lockf(descriptor, os.F_LOCK, 0)
        yield
    finally:
        os.close(descriptor)


def _program_name(command: Sequence[str]) -> str:
    """`python train.py` is called train."""
    name = Path(command[0]).name.removesuffix(".exe")
    if re.fullmatch(r"python[\d.]*t?", name):
        name = next((Path(word).stem for word in command[1:] if word.endswith(".py")), name)
    return re.sub(r"[^\w.+-]+", "_", name).lstrip(".-")[:64] or "program"
