"""Recognises a lack of memory, threads or disk, in whichever form a library reports it."""

import re
import sys

from gputime.errors import GputimeError

# With less, NumPy's and DuckDB's own start-up code ends the process, and no exception is raised.
_LEAST_ADDRESS_SPACE_KB = 1_000_000
_NO_MEMORY = re.compile(
    r"MemoryError|out of memory|cannot allocate|bad_alloc|failed to map segment|cannot map zero-fill",
    re.IGNORECASE,
)
_NO_THREADS = re.compile(r"can't start new thread|Resource temporarily unavailable")
_NO_DISK = re.compile(r"No space left on device|Disk quota exceeded|disk is full|File too large")


def address_space_limit_kb() -> int | None:
    """Returns what `ulimit -v` shows, or None if there is no limit."""
    if sys.platform == "win32":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit // 1024


def require_address_space() -> None:
    if (limit_kb := address_space_limit_kb()) and limit_kb < _LEAST_ADDRESS_SPACE_KB:
        raise GputimeError(
            f"`ulimit -v` allows {limit_kb} kB of memory, and reading a profile needs at least "
            f"{_LEAST_ADDRESS_SPACE_KB} kB.",
            "Raise it with `ulimit -v unlimited`, or read the profile on another machine.",
        )


def explain_shortage(error: BaseException) -> GputimeError | None:
    """Returns None if the error has another cause."""
    text = f"{type(error).__name__}: {error}"
    limit_kb = address_space_limit_kb()
    raise_limit = f"Raise `ulimit -v`, which is {limit_kb} kB."
    if _NO_MEMORY.search(text):
        return GputimeError(
            "There is not enough memory.",
            raise_limit if limit_kb else "Free some, or select less with --from and --until.",
        )
    if _NO_THREADS.search(text):
        return GputimeError(
            "The system refused to start another thread or process.",
            f"{raise_limit} If that does not help, raise `ulimit -u`."
            if limit_kb
            else "Raise `ulimit -u`, or the container's limit on processes.",
        )
    if found := _NO_DISK.search(text):
        return GputimeError(
            f"Cannot write the output or a temporary file: {found[0]}.",
            "Raise `ulimit -f`."
            if found[0] == "File too large"
            else "Free some space where the output goes, or set TMPDIR to a larger disk.",
        )
    return explain_shortage(error.__cause__) if error.__cause__ else None
