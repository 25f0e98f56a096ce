import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.profile import Profile
from gputime.sources.archives import unpack_profile
from gputime.sources.folders import open_folder


@contextmanager
def open_profile(path: Path) -> Iterator[Profile]:
    with tempfile.TemporaryDirectory(prefix="gputime-") as name:
        scratch = Path(name).resolve()
        if not path.exists():
            raise GputimeError(f"{path} does not exist.", "Check the path.")
        folder = unpack_profile(path, scratch) if zipfile.is_zipfile(path) else path
        profile = open_folder(folder, scratch, shown_as=path)
        with profile.database:
            yield profile


def newest_profile(folder: Path) -> Path:
    profiles = [path for path in folder.iterdir() if layout.is_profile(path)]
    if not profiles:
        raise GputimeError(
            "There is no profile in this folder.", "Name one, or record one with `gputime PROGRAM`."
        )
    return max(profiles, key=lambda path: (path / layout.MANIFEST).stat().st_mtime_ns)
