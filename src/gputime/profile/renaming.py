"""Files and folders that appear whole or not at all."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

_TRIES = 200 if sys.platform == "win32" else 0


def nonce() -> str:
    return os.urandom(4).hex()


def rename(source: Path, target: Path) -> None:
    """Renames a file or folder, and retries for a short time if permission is denied.

    Windows refuses while a reader or a virus scanner has a file in the source or target open.
    """
    for _ in range(0 if target.is_dir() else _TRIES):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.01)
    source.replace(target)


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{nonce()}")
    try:
        draft.write_bytes(content)
        rename(draft, path)
    finally:
        draft.unlink(missing_ok=True)
