"""The one place that opens DuckDB, and the quoting that keeps users' text out of our SQL."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import duckdb

Connection = duckdb.DuckDBPyConnection

_MEMORY_LIMIT = "2GB"  # beyond this DuckDB spills to the scratch folder
_MAX_THREADS = 8
_folder_descriptors: dict[tuple[int, int], int] = {}  # by device and inode


def connect(
    scratch: Path,
    *,
    files: Iterable[Path] = (),
    folders: Iterable[Path] = (),
    threads: int = _MAX_THREADS,
) -> Connection:
    """Returns a connection that can reach only these files and folders, and cannot be reconfigured."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "memory_limit": _MEMORY_LIMIT,
            "threads": min(threads, usable_cores()),
            "temp_directory": path_text(scratch / "spill"),
        }
    )
    # DuckDB checks a path both as the pattern that it was given and as the file that it found.
    paths = {text for path in files for text in (path_text(path), _as_pattern(path))}
    connection.execute(
        f"""
        SET allowed_paths = [{literals(paths)}];
        SET allowed_directories = [{literals(path_text(path) + os.sep for path in folders)}];
        SET GLOBAL parquet_metadata_cache = true;
        CREATE SCHEMA own;  -- for our working tables, which `SHOW TABLES` then leaves out
        SET enable_external_access = false;
        {"SET enable_progress_bar = false;" if _shows_progress(connection) else ""}
        SET lock_configuration = true;
        """
    )
    return connection


def _shows_progress(connection: Connection) -> bool:
    """Returns whether DuckDB's progress bar is on.

    In a notebook without ipywidgets the bar is already off, and trying to turn it off fails.
    """
    return connection.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [
        (True,)
    ]


def literal(value: str | int | None) -> str:
    if isinstance(value, str):
        text = value.encode(errors="replace").decode().replace("\0", "\ufffd")
        return "'" + text.replace("'", "''") + "'"
    return "NULL" if value is None else str(int(value))


def literals(values: Iterable[str | int | None]) -> str:
    return ", ".join(map(literal, values))


def rows_sql(columns: Mapping[str, str], rows: Sequence[Sequence[str | int | None]]) -> str:
    """Returns a query for these rows. `columns` has each column's name and type."""

    def column(place: int, kind: str) -> str:
        # DuckDB takes kilobytes for each literal of a list, so a column is passed as one literal.
        values = (row[place] for row in rows)
        cleaned = [
            each.replace("\0", "\ufffd") if isinstance(each, str) else each for each in values
        ]
        return f"""unnest(from_json({literal(json.dumps(cleaned, ensure_ascii=False))}, '["{kind}"]'))"""

    lists = (
        f'{column(place, kind)} AS "{name}"' for place, (name, kind) in enumerate(columns.items())
    )
    return f"SELECT {', '.join(lists)}"


def path_text(path: Path) -> str:
    """Returns a name under which DuckDB, which takes only UTF-8, finds this path.

    On Linux a name may hold any bytes. The last folder with such a name is reached through a
    descriptor, which stays open because views keep the text.
    """
    if sys.platform != "linux":
        return str(path)
    try:
        return os.fsencode(path).decode()
    except UnicodeDecodeError:
        folder = next(each for each in (path, *path.parents) if not _is_utf8(each.name))
    status = folder.stat()
    if (key := (status.st_dev, status.st_ino)) not in _folder_descriptors:
        _folder_descriptors[key] = os.open(folder, os.O_PATH)
    return path_text(Path(f"/proc/self/fd/{_folder_descriptors[key]}", path.relative_to(folder)))


def _is_utf8(name: str) -> bool:
    encoded = os.fsencode(name)
    return encoded.decode(errors="replace").encode() == encoded


def read_parquet(files: Iterable[Path]) -> str:
    return f"read_parquet([{literals(map(_as_pattern, files))}], hive_partitioning = false)"


def parquet_metadata(files: Iterable[Path]) -> str:
    return f"parquet_metadata([{literals(map(_as_pattern, files))}])"


def _as_pattern(path: Path) -> str:
    """Escapes wildcards, without which DuckDB would read `run1.gputime` for `run[1].gputime`."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path_text(path))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
