"""Unpacks a zipped profile, which may come from anyone."""

import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from gputime.errors import GputimeError
from gputime.profile.folder import MANIFEST

MAX_FILES = 1_000_000
# Parquet does not compress again, and raw logs shrink about tenfold.
MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 64 << 20


def unpack_profile(path: Path, scratch: Path) -> Path:
    """The folder that holds the manifest."""
    target = scratch / "unpacked"
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            _check_limits(path, members, scratch)
            root = _profile_root(path, members)
            for member in members:
                if PurePosixPath(member.filename).is_relative_to(root):
                    _extract(archive, member, target)
    except (zipfile.BadZipFile, OSError, RuntimeError, ValueError) as error:
        raise GputimeError(
            f"Cannot unpack {path}: {error}.", "Copy it again, or unzip it yourself."
        ) from None
    return target / root


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> None:
    """`extract` keeps every name inside the target, and makes no links."""
    try:
        archive.extract(member, target)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return  # what is wrong or missing fails the profile's own checksums, and is reported


def _check_limits(path: Path, members: list[zipfile.ZipInfo], scratch: Path) -> None:
    size = sum(member.file_size for member in members)
    limit = max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)
    if len(members) > MAX_FILES or size > limit:
        raise GputimeError(
            f"{path} would unpack to {len(members):,} files of {size:,} bytes. The limits are "
            f"{MAX_FILES:,} files and {MAX_EXPANSION} times the zip's size.",
            "If you trust it, unzip it yourself and open the folder.",
        )
    if size > shutil.disk_usage(scratch).free:
        raise GputimeError(
            f"{path} needs {size:,} bytes of temporary space.", "Set TMPDIR to a larger disk."
        )


def _profile_root(path: Path, members: list[zipfile.ZipInfo]) -> PurePosixPath:
    names = (PurePosixPath(member.filename) for member in members)
    roots = [
        name.parent
        for name in names
        if name.name == MANIFEST and not name.is_absolute() and ".." not in name.parts
    ]
    if len(roots) != 1:
        raise GputimeError(
            f"{path} holds {len(roots) or 'no'} gputime profiles, and one is needed.",
            "Unzip it and name the file or folder to open.",
        )
    return roots[0]
