"""Converts a .nsys-rep file to SQLite. Its format is closed, so this runs nsys."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from gputime.errors import GputimeError
from gputime.profile.renaming import nonce
from gputime.units import shell_line

# Under each of these: Nsight Systems by itself, in a toolkit, in the HPC SDK, or inside Nsight Compute.
_ROOTS = ("/opt/nvidia", "/usr/local", "/usr/lib", "/usr/lib/x86_64-linux-gnu", "/Applications")
_ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "ProgramFiles")
_FOLDERS = (
    "nsight-systems*", "nsight-systems*/*", "cuda*/nsight-systems*", "NVIDIA Corporation/Nsight Systems*",
    "hpc_sdk/*/*/profilers/*Nsight_Systems", "hpc_sdk/*/*/profilers/*/Nsight_Systems",
    "nsight-compute*/host", "nsight-compute/*/host", "cuda*/nsight-compute*/host",
)  # fmt: skip


def find_nsys() -> str | None:
    """Returns the nsys on PATH, or else the newest that is installed, since each reads older reports."""
    if on_path := shutil.which("nsys"):
        return on_path
    roots = [*filter(None, map(os.environ.get, _ROOT_VARIABLES)), *_ROOTS]
    found = [
        program
        for root in roots
        for pattern in _FOLDERS
        for folder in Path(root).glob(f"{pattern}/target-*")
        if (program := shutil.which("nsys", path=folder))
    ]
    return max(found, key=_release_in, default=None)


def _release_in(path: str) -> tuple[int, ...]:
    release = re.search(r"20\d\d(\.\d+)+", path)
    return tuple(map(int, release[0].split("."))) if release else ()


def export_to_sqlite(report: Path, scratch: Path) -> Path:
    by_hand = f"`nsys export --type sqlite {shell_line([str(report)])}`"
    nsys = find_nsys()
    if not nsys:
        raise GputimeError(
            f"{report} is an Nsight Systems report, which only nsys reads, and nsys is neither on PATH "
            "nor in its usual folders.",
            f"Run {by_hand} where it is installed, and open the .sqlite file.",
        )
    # nsys needs this suffix and writes beside its input, so it gets a link in our own folder.
    link = scratch / f"{nonce()}.nsys-rep"
    link.symlink_to(report.resolve())
    exported = link.with_suffix(".sqlite")
    result = _export(nsys, "--type", "sqlite", *_payload_option(nsys), "--output", exported, link)
    if result.returncode or not exported.exists():
        reason = " ".join((result.stderr or result.stdout).split())[-300:]
        raise GputimeError(
            f"{nsys} could not export {report}: {reason}",
            f"Run {by_hand} with an nsys at least as new as the one that recorded it.",
        )
    return exported


def _payload_option(nsys: str) -> list[str]:
    """Asks for the payloads that hold NCCL's sizes. A release with neither option always exports them."""
    manual = _export(nsys, "--help").stdout
    return [f"{each}=true" for each in ("--include-blobs", "--include-json") if each in manual][:1]


def _export(nsys: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [nsys, "export", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
