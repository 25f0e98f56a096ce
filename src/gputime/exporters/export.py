"""Writes a profile, or a stretch of it, in another format. The output appears whole or not at all."""

import dataclasses
import gzip
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, cast

from msgspec.structs import replace

from gputime.analyses.capture.endings import running_processes, write_failures
from gputime.analyses.capture.losses import damage_problems, missing_kernels
from gputime.analyses.capture.verdict import judge_capture
from gputime.analyses.sweep.live import store_summaries
from gputime.analyses.sweep.summary import summarise
from gputime.errors import GputimeError
from gputime.exporters.chrome import write_chrome
from gputime.exporters.folded import write_folded
from gputime.exporters.nvprof import write_nvprof
from gputime.exporters.own_format import write_profile, write_zip
from gputime.exporters.perfetto import write_perfetto
from gputime.model.selection import Selection, select
from gputime.profile import folder as layout
from gputime.profile.metadata import Manifest, Problem
from gputime.profile.profile import Profile
from gputime.profile.renaming import nonce, rename
from gputime.profile.scratch import temporary_folder, uninterrupted
from gputime.reports.wording.capture import describe_problems
from gputime.sources.opening import open_profile
from gputime.system.shortages import explain_shortage

_WRITERS: dict[str, Callable[[Profile, BinaryIO], None]] = {
    "perfetto": write_perfetto,
    "chrome": write_chrome,
    "folded": write_folded,
}


def check_output(path: Path, to: str, inputs: tuple[Path, ...], force: bool) -> None:
    right = {"gputime": ".zip", "nvprof": ".nvvp", "html": ".html"}.get(to, ".gz")
    if path.suffix in {".gz", ".zip"} - {right}:
        raise GputimeError(
            f"The {to} format cannot be a {path.suffix} file.", f"End the name in {right}."
        )
    target = path.resolve()
    for each in inputs:
        source = each.resolve()
        if source.is_relative_to(target) or (
            layout.is_profile(each) and target.is_relative_to(source)
        ):
            raise GputimeError(
                f"{path} would replace or change the input.", "Choose another name with -o PATH."
            )
    if path.is_dir() and not layout.is_profile(path):
        raise GputimeError(
            f"{path} is a folder, and is never overwritten.", "Name a file in it with -o PATH."
        )
    if path.exists() and not (path.is_dir() or path.is_file()):
        raise GputimeError(f"{path} is a pipe or a device.", "Name a file with -o PATH.")
    if os.path.lexists(path) and not force:
        raise GputimeError(
            f"{path} exists.", "Choose another name with -o PATH, or add --force to replace it."
        )
    if not path.absolute().parent.is_dir():
        raise GputimeError(
            f"There is no folder {path.parent}.", "Make it first, or choose another -o PATH."
        )


def export(whole: Profile, to: str, path: Path, selection: Selection) -> list[Problem]:
    """Writes the file, and returns the problems that the format's own readers will not show."""
    profile = select(whole, selection)
    if len(profile.processes) < len(whole.processes):  # the other ranks are left out on purpose
        invocations = [replace(each, holds_whole_job=False) for each in profile.invocations]
        profile = dataclasses.replace(profile, invocations=invocations)
    problems = [] if to == "gputime" else describe_problems(judge_capture(whole).problems)

    if to == "nvprof" and profile.has("graphs"):
        message = "nvprof's format has no place for graphs that were traced as wholes."
        problems = [*problems, Problem("graphs_left_out", message, "")]

    def write(draft: Path) -> None:
        if to == "nvprof":
            write_nvprof(_only_process(profile), draft, problems)
        elif to != "gputime":
            manifest = _cut(profile.manifest, selection.from_ns, selection.to_ns)
            with_verdict = dataclasses.replace(
                profile, manifest=replace(manifest, problems=problems)
            )
            if to != "folded":
                with_verdict = with_verdict.with_sampled_processes()
            with gzip.open(draft, "wb", 6) if path.suffix == ".gz" else draft.open("wb") as file:
                _WRITERS[to](with_verdict, cast(BinaryIO, file))
        else:
            folder = draft.with_name("folder") if path.suffix == ".zip" else draft
            write_profile(profile, _manifest(whole, selection.from_ns, selection.to_ns), folder)
            with open_profile(folder) as written:
                store_summaries(written)
            if folder != draft:
                write_zip(folder, draft)

    write_whole(path, write)
    return problems


def write_whole(path: Path, write: Callable[[Path], None]) -> None:
    # Not tempfile's: on Windows, what is made in its folders stays private wherever it is moved.
    folder = path.absolute().parent.resolve() / f".gputime-{nonce()}"
    try:
        with temporary_folder(folder):
            write(folder / "draft")
            with uninterrupted():  # between its two steps, neither the old nor the new is in place
                _replace(path, folder / "draft")
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        shortage = explain_shortage(error)
        raise GputimeError(
            f"Cannot write {path}: {cause}.",
            shortage.fix
            if shortage
            else "Check the folder's permissions, its free space and `ulimit -f`, or choose another -o PATH.",
        ) from None


def _only_process(profile: Profile) -> Profile:
    every = [process for _, process in profile.each_process()]
    chosen = [each for each in every if each.has("gpu_work")] or every
    if len(chosen) != 1:
        raise GputimeError(
            f"An nvprof database holds one process, and this profile has {len(chosen)}.",
            "Choose one with --process N.",
        )
    return chosen[0]


def _manifest(whole: Profile, from_ns: int | None, to_ns: int | None) -> Manifest:
    """Returns the manifest for an exported copy of the profile.

    It lists the original's problems that cannot be detected from the copy, such as damaged files.
    """
    manifest = whole.manifest
    problems = describe_problems(
        [*manifest.problems, *damage_problems(whole), *write_failures(whole)]
    )
    if running_processes(whole):
        problems.append(
            Problem(
                "copied_early",
                "This copy was made while the program was running.",
                "Export it again.",
            )
        )
    excerpt = _cut(manifest, from_ns, to_ns)
    if excerpt.is_excerpt and not manifest.is_excerpt:
        problems += describe_problems(missing_kernels(summarise(whole)))
    return replace(excerpt, problems=problems)


def _cut(manifest: Manifest, from_ns: int | None, to_ns: int | None) -> Manifest:
    starts, ends = (
        [each for each in pair if each is not None]
        for pair in ((from_ns, manifest.from_ns), (to_ns, manifest.to_ns))
    )
    return replace(
        manifest,
        from_ns=max(starts, default=None),
        to_ns=min(ends, default=None),
    )


def _replace(path: Path, draft: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        rename(path, draft.with_name("replaced"))
    elif draft.is_dir():
        path.unlink(missing_ok=True)
    rename(draft, path)
