import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder, and removes it afterwards.

    Unlike a TemporaryDirectory, it is not removed when a forked child exits.
    """
    folder, pid = Path(tempfile.mkdtemp(prefix="gputime-")).resolve(), os.getpid()
    try:
        yield folder
    finally:
        if os.getpid() == pid:
            shutil.rmtree(folder, ignore_errors=True)
