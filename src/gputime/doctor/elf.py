"""What a binary needs and offers, read from the file and never by running it."""

from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection


@dataclass(frozen=True)
class Linkage:
    needed: list[str]
    rpath: list[Path]  # searched before LD_LIBRARY_PATH, and for its libraries' needs too
    runpath: list[Path]  # searched after it


def linkage(path: Path) -> Linkage | None:
    """None for what is not an ELF file."""
    try:
        with path.open("rb") as file:
            section = ELFFile(file).get_section_by_name(".dynamic")
            tags = list(section.iter_tags()) if isinstance(section, DynamicSection) else []
    except (ELFError, OSError):
        return None

    def values(name: str) -> list[str]:
        return [getattr(tag, name) for tag in tags if hasattr(tag, name)]

    def folders(name: str) -> list[Path]:
        origin = str(path.resolve().parent)
        entries = (entry for value in values(name) for entry in value.split(":") if entry)
        return [
            Path(entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)) for entry in entries
        ]

    return Linkage(
        values("needed"), [] if values("runpath") else folders("rpath"), folders("runpath")
    )


def exports(path: Path) -> set[str]:
    try:
        with path.open("rb") as file:
            section = ELFFile(file).get_section_by_name(".dynsym")
            symbols = section.iter_symbols() if isinstance(section, SymbolTableSection) else ()
            return {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
    except (ELFError, OSError):
        return set()
