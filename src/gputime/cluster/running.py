"""Runs `reduce_piece` on every piece, and merges what comes back as it comes."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path

from gputime.analyses.ranks.comparison import Ranks, compare_ranks
from gputime.analyses.ranks.totals import JobTotals, total_gpus
from gputime.analyses.sweep.process_sweep import EVERYTHING
from gputime.analyses.sweep.summary import summarise
from gputime.cluster.pieces import Piece, pieces_of, reduce_piece
from gputime.cluster.workers import worker_pool
from gputime.errors import GputimeError
from gputime.profile.database import usable_cores
from gputime.recording.program import signals_blocked
from gputime.sources.opening import open_profile

_PIECES_PER_CORE = 4  # fewer do not repay the start of a process
_MOST_CORES = 16
_PATIENCE_S = 10


def rank_report(paths: Sequence[Path], cluster: str | None) -> Ranks | None:
    pieces, totals = pieces_of(paths), JobTotals()
    for each in _on_cluster(pieces, cluster) if cluster else _on_cores(pieces):
        totals.add(each)
    if len(totals.present) > 1 or len(paths) > 1:
        return compare_ranks(totals)
    with open_profile(paths[0]) as profile:
        gpus = total_gpus(summarise(profile, EVERYTHING))
        gpus.with_counters = gpus.present if profile.has("metrics") else set()
    return compare_ranks(gpus)


def _on_cores(pieces: list[Piece]) -> Iterator[JobTotals]:
    cores = min(usable_cores(), _MOST_CORES, len(pieces) // _PIECES_PER_CORE)
    if cores < 2:
        yield from map(reduce_piece, pieces)
        return
    with worker_pool(cores) as pool:
        with signals_blocked():  # the workers start here, and inherit that until they are ready
            results = pool.map(reduce_piece, pieces)
        yield from results


def _on_cluster(pieces: list[Piece], address: str) -> Iterator[JobTotals]:
    """Reduces the pieces on a Dask cluster, and yields each one's totals as it finishes.

    If a worker dies, Dask gives its pieces to another.
    """
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise GputimeError(
            "--cluster needs Dask.", "Run `pip install 'gputime[cluster]'`."
        ) from None
    start = "Start one with `dask scheduler`, and workers with `dask worker ADDRESS`; or drop --cluster."
    if not re.fullmatch(r"((tcp|tls|ucx)://)?[^/]+:\d+", address):
        raise GputimeError(
            f"{address!r} is not a scheduler's address.", "Write it like tcp://HOST:8786."
        )
    try:
        client = Client(address, timeout=_PATIENCE_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GputimeError(f"No Dask scheduler answers at {address}: {error}.", start) from None
    with client:
        try:
            client.wait_for_workers(1, _PATIENCE_S)
        except TimeoutError:
            raise GputimeError(f"The Dask scheduler at {address} has no worker.", start) from None
        try:
            for future in as_completed(
                client.map(reduce_piece, pieces, pure=False), loop=client.loop
            ):
                yield future.result()
        except (OSError, ImportError, RuntimeError, CancelledError, KilledWorker) as error:
            raise GputimeError(
                f"The Dask cluster at {address} failed: {error!r}.",
                "Every worker needs this version of gputime, and memory for one rank.",
            ) from None
