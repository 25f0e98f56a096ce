from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.profile import Profile
from gputime.profile.scratch import scratch_folder
from gputime.sources.archives import unpack_profile
from gputime.sources.folders import open_folder

_ZIP_MAGIC = b"PK\x03\x04"


@contextmanager
def open_profile(
    *paths: Path, progress: Callable[[str, float], None] = lambda name, done: None
) -> Iterator[Profile]:
    """One of our profiles, or the files of other tools as the ranks of one job."""
    ours = is_ours(paths)
    with scratch_folder() as scratch:
        if ours:
            folder = paths[0] if paths[0].is_dir() else unpack_profile(paths[0], scratch)
        else:
            from gputime.importers.job import import_job

            folder = import_job(list(dict.fromkeys(paths)), scratch, progress)
        shown = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        profile = open_folder(folder, scratch, shown)
        with profile.database:
            yield profile


def is_ours(paths: Sequence[Path]) -> bool:
    """Refuses paths that cannot be opened together."""
    for path in paths:
        if not path.exists():
            raise GputimeError(f"{path} does not exist.", "Check the path.")
        if not path.is_dir() and not path.is_file():
            raise GputimeError(f"{path} is a pipe or a device.", "Save it to a file first.")
    ours = [path for path in paths if _has_our_format(path)]
    if ours and len(paths) > 1:
        raise GputimeError(
            f"{ours[0]} is a whole job already, and cannot be opened with other files.",
            "Open it alone, or compare profiles with `gputime diff` or `gputime report --ranks`.",
        )
    return bool(ours)


def newest_profile(folder: Path) -> Path:
    profiles = [path for path in folder.iterdir() if layout.is_profile(path)]
    if not profiles:
        raise GputimeError(
            "There is no gputime profile in this folder.",
            "Name the file to open, or record one with `gputime PROGRAM`.",
        )
    return max(profiles, key=lambda path: (path / layout.MANIFEST).stat().st_mtime_ns)


def _has_our_format(path: Path) -> bool:
    if path.is_dir():
        return layout.is_profile(path) or bool(layout.process_folders(path))
    with path.open("rb") as file:
        return file.read(4) == _ZIP_MAGIC
