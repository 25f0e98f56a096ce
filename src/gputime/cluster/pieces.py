"""A job as pieces that can each be read alone, by any machine that sees the files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from gputime.analyses.ranks.totals import JobTotals, total_ranks
from gputime.analyses.sweep.process_sweep import EVERYTHING
from gputime.analyses.sweep.summary import summarise
from gputime.errors import GputimeError
from gputime.importers.job_files import job_sources, rank_of_file
from gputime.profile import folder as layout
from gputime.profile.profile import Profile
from gputime.profile.scratch import scratch_folder
from gputime.sources.folders import open_folder
from gputime.sources.opening import is_ours, open_profile


@dataclass(frozen=True)
class Piece:
    path: Path
    process_folder: str | None = None
    rank: int | None = None  # for a file that states none
    later_windows: tuple[Path, ...] = ()


def pieces_of(paths: Sequence[Path]) -> list[Piece]:
    if len(paths) > 1 and all(map(layout.is_profile, paths)):  # as `-o %r.gputime` leaves them
        return [piece for path in dict.fromkeys(paths) for piece in pieces_of([path])]
    if not is_ours(paths):
        sources = job_sources(paths)
        return [
            Piece(
                first.resolve(),
                rank=rank_of_file(first, place) if len(sources) > 1 else None,
                later_windows=tuple(each.resolve() for each in later),
            )
            for place, (first, *later) in enumerate(each.paths for each in sources)
        ]
    path = paths[0].resolve()
    return (
        [Piece(path, each.name) for each in layout.process_folders(path)]
        if path.is_dir()
        else [Piece(path)]
    )


def reduce_piece(piece: Piece) -> JobTotals:
    if not piece.path.exists():
        raise GputimeError(
            f"A worker cannot see {piece.path}.", "Put it on a file system that they share."
        )
    if not piece.process_folder:
        with open_profile(piece.path, *piece.later_windows) as profile:
            return _reduced(profile, piece.rank)
    with scratch_folder() as scratch:
        profile = open_folder(piece.path, scratch, str(piece.path), piece.process_folder)
        with profile.database:
            return _reduced(profile, None)


def _reduced(profile: Profile, rank: int | None) -> JobTotals:
    unranked = {
        number: replace(each, state=structs.replace(each.state, rank=rank))
        for number, each in profile.processes.items()
        if each.state.rank is None and profile.of_processes([number]).has("gpu_work")
    }
    profile = replace(profile, processes={**profile.processes, **unranked})
    return total_ranks(summarise(profile, EVERYTHING))
