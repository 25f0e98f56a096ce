"""Where things lie in a profile's folder."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from gputime.errors import GputimeError
from gputime.profile.metadata import FORMAT_VERSION, Invocation, Manifest, read_json
from gputime.profile.unrecorded import read_markers

MANIFEST = "manifest.json"
_PROCESS_FOLDER = re.compile(r"[\w-]*-\d+-[0-9a-f]{8}")
_SAMPLES_FOLDER = re.compile(r"samples-[0-9a-f]{8}(-rank\d+)?")
_SEGMENT = re.compile(r"(\d{6,9})(\.log)?")


def is_profile(folder: Path) -> bool:
    try:
        return {"format_version", "job"} <= _manifest_fields(folder).keys()
    except (OSError, ValueError):
        return False


def read_manifest(folder: Path) -> Manifest:
    try:
        version = _manifest_fields(folder).get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise GputimeError(
                f"{folder} has format version {version}, and this gputime reads up to "
                f"{FORMAT_VERSION}.",
                "Upgrade gputime to open it.",
            )
        return read_json(folder / MANIFEST, Manifest)
    except (OSError, ValueError) as error:
        raise GputimeError(
            f"{folder} has no readable {MANIFEST} ({error}).",
            "Name the folder that `gputime run` made, or copy it again whole.",
        ) from None


def invocation_file(folder: Path, invocation_id: str) -> Path:
    return folder / f"launch-{invocation_id}.json"


def samples_folder(folder: Path, invocation_id: str) -> Path:
    return folder / f"samples-{invocation_id}"


def samples_folders(folder: Path) -> list[Path]:
    found = (each for each in folder.glob("samples-*") if _SAMPLES_FOLDER.fullmatch(each.name))
    return sorted(each for each in found if each.is_dir() and not each.is_symlink())


def pid_of(process_folder: Path) -> int:
    return int(process_folder.name.rsplit("-", 2)[1])


def invocation_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("launch-*.json"))


def read_invocations(folder: Path) -> list[Invocation]:
    """Returns the profile's invocations in order of start, skipping any that cannot be read."""
    invocations, marked = [], read_markers(folder)
    for path in invocation_files(folder):
        try:
            invocation = read_json(path, Invocation)
        except (OSError, ValueError):
            continue
        unrecorded = [*invocation.unrecorded, *marked.get(invocation.id, [])]
        invocations.append(replace(invocation, unrecorded=unrecorded))
    return sorted(invocations, key=lambda invocation: invocation.start_ns)


def process_folders(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if fnmatchcase(path.name, pattern)
        and _PROCESS_FOLDER.fullmatch(path.name)
        and path.is_dir()
        and not path.is_symlink()
    )


def count_processes(folder: Path) -> int:
    """Counts every launcher's processes from one listing, with no system call for each."""
    with os.scandir(folder) as entries:
        return sum(
            each.is_dir(follow_symlinks=False)
            for each in entries
            if _PROCESS_FOLDER.fullmatch(each.name)
        )


def segment_numbers(process_folder: Path) -> list[int]:
    """Returns each segment's number once, whether it is a log, a part, or for a moment both."""
    matches = (_SEGMENT.fullmatch(path.name) for path in process_folder.iterdir())
    return sorted({int(match[1]) for match in matches if match})


def kept_folder(process_folder: Path, last_dropped: int) -> Path:
    """Returns the part that has what lasts of the segments up to that one, and so replaces them."""
    return process_folder / f"kept-{last_dropped:06}"


def last_dropped(process_folder: Path) -> int:
    """Returns the number of the last segment that has been dropped, or -1."""
    matches = (re.fullmatch(r"kept-(\d{6,9})", path.name) for path in process_folder.iterdir())
    return max((int(match[1]) for match in matches if match), default=-1)


def part_folder(process_folder: Path, segment: int) -> Path:
    return process_folder / f"{segment:06}"


def summary_file(process_folder: Path) -> Path:
    return process_folder / "summary"


def log_file(process_folder: Path, segment: int) -> Path:
    return process_folder / f"{segment:06}.log"


def _manifest_fields(folder: Path) -> dict[str, object]:
    return read_json(folder / MANIFEST, dict[str, object])
