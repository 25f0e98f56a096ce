"""Converts a .nsys-rep file to SQLite. Its format is closed, so this runs nsys."""

import shutil
import subprocess
from pathlib import Path

from gputime.errors import GputimeError
from gputime.profile.renaming import nonce
from gputime.units import shell_line


def export_to_sqlite(report: Path, scratch: Path) -> Path:
    by_hand = f"`nsys export --type sqlite {shell_line([str(report)])}`"
    nsys = shutil.which("nsys")
    if not nsys:
        raise GputimeError(
            f"{report} is an Nsight Systems report, which only nsys reads, and nsys is not on PATH.",
            f"Run {by_hand} where it is installed, and open the .sqlite file.",
        )
    # nsys needs this suffix and writes beside its input, so it gets a link in our own folder.
    link = scratch / f"{nonce()}.nsys-rep"
    link.symlink_to(report.resolve())
    exported = link.with_suffix(".sqlite")
    result = subprocess.run(
        [nsys, "export", "--type", "sqlite", "--output", exported, link],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode or not exported.exists():
        reason = " ".join((result.stderr or result.stdout).split())[-300:]
        raise GputimeError(
            f"{nsys} could not export {report}: {reason}",
            f"Run {by_hand} with an nsys at least as new as the one that recorded it.",
        )
    return exported
