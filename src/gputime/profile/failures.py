"""Turns an error of DuckDB's into its true cause and the next step."""

import re

import duckdb

from gputime.errors import GputimeError

_SHORTAGES = {
    r"Too many open files": "Raise the limit on open files with `ulimit -n 4096`.",
    r"Out of Memory|Cannot allocate memory|bad_alloc|Resource temporarily unavailable": (
        "Free some memory, raise `ulimit -v` and `ulimit -u`, or select less with --from and --until."
    ),
    r"No space left|Disk quota exceeded": "Set TMPDIR to a folder with free space.",
}
_FILE_FAULTS = {
    r"Permission denied": "Check the permissions of its files.",
    r"No files found|No such file|Stale file handle": (
        "A file was moved or deleted while it was being read. Try again."
    ),
    r"Input/output error": "The disk or the network failed. Try again, or copy it to a local disk.",
    # Paths end in .parquet, so that word alone proves nothing.
    r"(?<!\.)parquet(?!_)|magic bytes|TProtocol|thrift|zstd|snappy|corrupt|out of buffer|read enough bytes": (
        "Its files are damaged, or changed while they were read. Copy it again."
    ),
}
_OUR_FAULT = "This is a fault in gputime, not in the profile. Please report it with this message."


def explain_failure(error: duckdb.Error, profile_name: str) -> GputimeError:
    fix = _fix_for(error, _SHORTAGES | _FILE_FAULTS) or _OUR_FAULT
    return GputimeError(f"Cannot read {profile_name}: {_first_line(error)}.", fix)


def lack_of_resources(error: duckdb.Error, profile_name: str) -> GputimeError | None:
    """Returns an explanation if DuckDB ran out of memory, disk or open files, or else None."""
    return explain_failure(error, profile_name) if _fix_for(error, _SHORTAGES) else None


def _fix_for(error: duckdb.Error, fixes: dict[str, str]) -> str | None:
    if isinstance(error, duckdb.BinderException | duckdb.ParserException | duckdb.CatalogException):
        return None  # these quote the query, which may contain any words
    text = _first_line(error)
    return next((fix for cause, fix in fixes.items() if re.search(cause, text, re.I)), None)


def _first_line(error: duckdb.Error) -> str:
    return str(error).partition("\n")[0].rstrip(".")
