"""Keeps a sweep's progress in the process's folder.

The file is only a cache. One that is missing, damaged, or written by other code is ignored, and the
process is swept again.
"""

import zlib
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import numpy as np

import gputime
from gputime.analyses.sweep.progress import Progress
from gputime.profile import folder as layout
from gputime.profile.columns import Numbers
from gputime.profile.metadata import is_plain_file
from gputime.profile.renaming import replace_file

# The code that decides what a summary holds. Any change to it makes earlier summaries stale.
_PACKAGES = ("cuda", "frameworks", "model", "analyses/sweep", "analyses/time", "analyses/totals")
_LARGEST_BYTES = 1 << 30
_DTYPES = {"b": np.dtype(bool), "i": np.dtype("<i8")}


def save(progress: Progress, process_folder: Path) -> None:
    """Raises OSError."""
    content = msgspec.msgpack.encode(progress, enc_hook=_encode_array)
    replace_file(layout.summary_file(process_folder), _code_version() + zlib.compress(content, 1))


def load(process_folder: Path) -> Progress | None:
    path = layout.summary_file(process_folder)
    try:
        if not is_plain_file(path):
            return None
        with path.open("rb") as file:
            if file.read(len(_code_version())) != _code_version():
                return None
            unpacker = zlib.decompressobj()
            content = unpacker.decompress(file.read(_LARGEST_BYTES), _LARGEST_BYTES)
        if not unpacker.eof:  # zlib checks its checksum only at the end
            return None
        return msgspec.msgpack.decode(content, type=Progress, dec_hook=_decode_array)
    except (OSError, zlib.error, msgspec.MsgspecError):
        return None


@cache
def _code_version() -> bytes:
    digest = blake2b(duckdb.__version__.encode(), digest_size=16)  # labels' ids are DuckDB's hashes
    for package in _PACKAGES:
        for path in sorted(Path(gputime.__file__).parent.glob(f"{package}/*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


def _encode_array(array: Numbers) -> tuple[str, bytes]:
    """Returns the array's type code and its bytes, arranged to compress well.

    Integers are stored as differences from the previous value: all their first bytes, then all
    their second bytes, and so on.
    """
    if array.dtype == bool:
        return "b", array.tobytes()
    differences = np.diff(array.astype(_DTYPES["i"]), prepend=0)
    return "i", differences.view(np.uint8).reshape(-1, 8).T.tobytes()


def _decode_array(_: Any, stored: Any) -> Numbers:
    kind, content = stored
    if kind == "b":
        return np.frombuffer(content, bool)
    by_position = np.frombuffer(content, np.uint8).reshape(8, -1)
    return np.cumsum(np.ascontiguousarray(by_position.T).view(_DTYPES["i"]).ravel())
