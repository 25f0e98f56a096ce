"""What a Windows binary needs and offers, read from the file and never by running it."""

from pathlib import Path
from typing import Any

import pefile


def imports(path: Path) -> list[str] | None:
    """The DLLs without which it does not start. None for what is not a Windows binary."""
    if not (binary := _parsed(path, "IMPORT")):
        return None
    libraries = getattr(binary, "DIRECTORY_ENTRY_IMPORT", [])
    return [each.dll.decode(errors="replace") for each in libraries]


def exports(path: Path) -> set[str]:
    table = getattr(_parsed(path, "EXPORT"), "DIRECTORY_ENTRY_EXPORT", None)
    symbols = table.symbols if table else []
    return {each.name.decode(errors="replace") for each in symbols if each.name}


def _parsed(path: Path, table: str) -> Any:
    try:
        with pefile.PE(str(path), fast_load=True) as binary:
            binary.parse_data_directories(
                [pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{table}"]]
            )
            return binary
    except Exception:  # pefile raises this very class for a file that it cannot open
        return None
