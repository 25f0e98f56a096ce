"""Follows the system loader's search for each library of a program, and for theirs in turn."""

from collections.abc import Iterable
from pathlib import Path

from gputime.system.places import Machine, loader_folders, under
from gputime.system.platform_names import IS_WINDOWS

Found = dict[str, Path | None]

_LINUX_FOLDERS = ("lib64", "usr/lib64", "lib", "usr/lib")
_API_SETS = ("api-ms-", "ext-ms-")  # names that Windows answers to with no such file


def libraries_of(program: Path, machine: Machine) -> Found | None:
    """None for what is not a compiled program."""
    return _on_windows(program, machine) if IS_WINDOWS else _on_linux(program, machine)


def _on_linux(program: Path, machine: Machine) -> Found | None:
    from gputime.doctor.elf import Linkage, linkage

    if not (own := linkage(program)):
        return None
    system = [*loader_folders(machine), *under([machine.root], *_LINUX_FOLDERS)]
    found: Found = {}
    waiting: list[tuple[Linkage, list[Path]]] = [(own, [])]
    for links, inherited in waiting:
        rpath = [] if links.runpath else [*links.rpath, *inherited]
        folders = [*rpath, *machine.folders("LD_LIBRARY_PATH"), *links.runpath, *system]
        for name in links.needed:
            if name not in found:
                found[name] = path = _first(name, folders)
                if path and (its_links := linkage(path)):
                    waiting.append((its_links, rpath))
    return found


def _on_windows(program: Path, machine: Machine) -> Found | None:
    from gputime.doctor.pe import imports

    if (own := imports(program)) is None:
        return None
    system = under(machine.folders("SYSTEMROOT"), "System32", ".")
    folders = [program.parent, *system, Path.cwd(), *machine.folders("PATH")]
    found: Found = {}
    waiting = [own]
    for names in waiting:
        for name in map(str.lower, names):
            if name not in found and not name.startswith(_API_SETS):
                found[name] = path = _first(name, folders)
                if path and path.parent not in system:
                    waiting.append(imports(path) or [])
    return found


def _first(name: str, folders: Iterable[Path]) -> Path | None:
    return next((each / name for each in folders if (each / name).is_file()), None)
