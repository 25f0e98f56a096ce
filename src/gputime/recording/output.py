"""Makes, joins or replaces the folder that a recording goes into."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from gputime import __version__
from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.metadata import FORMAT_VERSION, Manifest, write_json
from gputime.profile.renaming import nonce, rename
from gputime.profile.unrecorded import marker_files
from gputime.recording.invocation_ids import ranks_by_file
from gputime.recording.liveness import launcher_is_running


def default_path(command: Sequence[str], job: str, rank: int | None) -> Path:
    """Returns PROGRAM-JOB.gputime, with a number if this rank of the job was recorded before."""
    stem = f"{_program_name(command)}-{job}"
    paths = (Path(f"{stem}-{run}.gputime" if run > 1 else f"{stem}.gputime") for run in count(1))
    return next(path for path in paths if rank not in ranks_by_file(path).values())


def claim(path: Path, job: str, force: bool) -> Manifest:
    """Creates or joins the profile. All the ranks of a job may do so at the same time."""
    manifest = Manifest(FORMAT_VERSION, f"gputime {__version__}", job, time.time_ns())
    try:
        if force and path.is_dir() and not any(path.iterdir()):
            with suppress(OSError):
                path.rmdir()
        if not os.path.lexists(path) and _create(path, manifest):
            return manifest
        return _join_or_replace(path, manifest, force)
    except OSError as error:
        raise GputimeError(
            f"Cannot write the profile {path}: {error.strerror}.",
            "Choose a place that you can write to with -o PATH.",
        ) from None


def _create(path: Path, manifest: Manifest) -> bool:
    """Returns False if another launcher created the folder first."""
    draft = path.with_name(f".gputime-{nonce()}")
    draft.mkdir()
    try:
        write_json(draft / layout.MANIFEST, manifest)
        rename(draft, path)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        if not os.path.lexists(path):
            raise
        return False
    return True


def _join_or_replace(path: Path, manifest: Manifest, force: bool) -> Manifest:
    if not layout.is_profile(path):
        raise GputimeError(
            f"{path} exists and is not a gputime profile, so it is never overwritten.",
            "Choose another name with -o PATH.",
        )
    existing = layout.read_manifest(path)
    if existing.job == manifest.job:
        return existing
    if not force:
        raise GputimeError(
            f"{path} already holds another job's profile.",
            "Choose another name with -o PATH, or add --force to replace it.",
        )
    with _locked(path):
        existing = layout.read_manifest(path)
        if existing.job == manifest.job:
            return existing
        _remove_recording(path)
        write_json(path / layout.MANIFEST, manifest)
    return manifest


def _remove_recording(path: Path) -> None:
    """Files that the user put in the folder stay."""
    for invocation in layout.read_invocations(path):
        if launcher_is_running(invocation):
            raise GputimeError(
                f"{path} is still being recorded, by pid {invocation.pid}.",
                "Wait for that run to end, or choose another name with -o PATH.",
            )
    for folder in layout.process_folders(path):
        shutil.rmtree(folder)
    for file in [*layout.invocation_files(path), *marker_files(path)]:
        file.unlink()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
    descriptor = os.open(path / ".lock", flags, 0o666)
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
