"""Carries out --keep-last: sums up the steps of a process's old parts, and then drops their events."""

import gc
from contextlib import ExitStack, suppress
from itertools import accumulate, takewhile
from pathlib import Path

import duckdb
import numpy as np

from gputime.analyses.history.work import work_of
from gputime.analyses.sweep.process_sweep import EVERYTHING
from gputime.analyses.sweep.summary import summarise
from gputime.analyses.totals.reducers import Tables
from gputime.errors import GputimeError
from gputime.profile import folder as layout
from gputime.profile.columns import LARGEST
from gputime.profile.database import Connection, connect, rows_sql
from gputime.profile.kept import LASTING, replace_parts
from gputime.profile.metadata import Invocation, read_json
from gputime.profile.parts import Part, read_part
from gputime.profile.profile import Profile
from gputime.profile.schema import GPU_WORK_TABLES, TABLES
from gputime.profile.scratch import scratch_folder
from gputime.profile.views import view_sql
from gputime.sources.folders import profile_of_parts

_MOST_ANALYSED_ROWS = 1_000_000
# Past these, neighbours are merged.
_MOST_STEP_ROWS, _MOST_PERIODS, _MOST_OWNERS = 100_000, 500, 300


class Keeper:
    """Listens to a launcher's new parts. A part that cannot be dropped stays, and is tried again with the next."""

    def __init__(self, profile_folder: Path, invocation_id: str) -> None:
        self._folder = profile_folder
        self._invocation_id = invocation_id
        self._options = read_json(
            layout.invocation_file(profile_folder, invocation_id), Invocation
        ).options
        # By folder: the one part that replaces the old ones.
        self._kept: dict[Path, list[Part]] = {}
        self._parts: dict[Path, list[Part]] = {}
        self._resources = ExitStack()
        self._scratch = self._resources.enter_context(scratch_folder())

    def part_added(self, part: Part, is_last: bool) -> None:
        folder = part.folder.parent
        parts = self._parts.setdefault(folder, [])
        parts.append(part)
        if old := self._due(parts):
            # A database of its own, since DuckDB keeps the metadata of every file that it has read.
            with (
                suppress(OSError, ValueError, GputimeError, duckdb.Error),
                connect(self._scratch, folders=[self._folder], threads=1) as database,
            ):
                self._drop(database, folder, old, self._history(database, folder, old))
                del parts[: len(old)]
                self._drop_samples(database, _end_ns(old[-1]))
            # An analysed profile is a cycle of few objects with large arrays, which Python is slow to notice.
            gc.collect()

    def close(self) -> None:
        self._resources.close()

    def _due(self, parts: list[Part]) -> list[Part]:
        """The time counts back from the last GPU work, so what led up to a hang is never dropped."""
        working = [
            each
            for each in parts
            if any(file.table in GPU_WORK_TABLES.values() for file in each.index.files)
        ]
        # The newest part's work may be its very first rows.
        until_ns = (
            max((_end_ns(each) for each in working[:-1]), default=-LARGEST)
            - self._options.keep_last_ns
        )
        skipped_ns = max(each.index.process.kept_from_ns or -LARGEST for each in parts)
        old = list(takewhile(lambda each: _end_ns(each) <= max(until_ns, skipped_ns), parts[:-1]))
        is_worth_it = old and (
            _end_ns(parts[-1]) - _end_ns(old[0])
            >= self._options.keep_last_ns + self._options.segment_ns
            or _end_ns(old[0]) <= skipped_ns
        )
        return old if is_worth_it else []

    def _drop(
        self, database: Connection, folder: Path, old: list[Part], history: dict[str, str]
    ) -> None:
        self._kept[folder] = [replace_parts(database, [*self._kept.get(folder, []), *old], history)]

    def _drop_samples(self, database: Connection, until_ns: int) -> None:
        folder = layout.samples_folder(self._folder, self._invocation_id)
        numbers = layout.segment_numbers(folder)[:-1] if folder.is_dir() else []
        converted = takewhile(Path.exists, (layout.part_folder(folder, each) for each in numbers))
        if old := list(
            takewhile(lambda each: _end_ns(each) <= until_ns, map(read_part, converted))
        ):
            self._drop(database, folder, old, {})

    def _history(self, database: Connection, folder: Path, old: list[Part]) -> dict[str, str]:
        """Returns the queries for `past_steps` and `past_work`, with the steps that begin in the old parts."""
        parts = self._parts[folder]
        rows = accumulate(
            sum(file.rows for file in each.index.files if file.table not in LASTING)
            for each in parts
        )
        # Later parts end a step that is cut.
        count = 1 + sum(each < _MOST_ANALYSED_ROWS for each in rows)
        analysed = [*self._kept.get(folder, []), *parts[:count]]
        profile = profile_of_parts(folder, self._invocation_id, analysed, database)
        steps, work = (view_sql(each, profile.processes) for each in ("past_steps", "past_work"))
        if new := _summed_up(profile, database, _end_ns(old[-1])):
            steps, work = (
                f"({earlier}) UNION ALL BY NAME ({own})"
                for earlier, own in zip((steps, work), new, strict=True)
            )
        return {"past_steps": _coarser_steps(steps), "past_work": _coarser_work(work)}


def _end_ns(part: Part) -> int:
    return part.index.process.end_ns or -LARGEST


def _summed_up(profile: Profile, database: Connection, until_ns: int) -> tuple[str, str] | None:
    (process,) = summarise(profile, EVERYTHING).processes.values()
    if not process.steps or not process.steps.count:
        return None
    steps = process.steps.between(
        -LARGEST, int(process.steps.edges[process.steps.edges >= until_ns].min(initial=LARGEST))
    )
    if not steps.count:
        return None
    numbers = np.flatnonzero(steps.counted)
    starts, ends = steps.edges[numbers], steps.edges[numbers + 1]
    database.register("new_steps", {"start_ns": starts, "end_ns": ends})
    work = work_of(process.model, Tables.in_steps(process.model, steps), steps.count)
    period = int(starts[0]), int(ends[-1]), steps.count
    rows = [
        (*period, *owner, work.counts[owner], ns) for owner, ns in work.ns.most_common(_MOST_OWNERS)
    ]
    return (
        "SELECT *, 1::BIGINT AS steps, end_ns - start_ns AS total_ns FROM new_steps",
        rows_sql(TABLES["past_work"].columns, rows),
    )


def _coarser_steps(rows: str) -> str:
    """Each row gets about as many steps as any other, and there is a row for each step as long as they fit."""
    return f"""
        SELECT min(start_ns) AS start_ns, max(end_ns) AS end_ns, sum(steps)::BIGINT AS steps,
               sum(total_ns)::BIGINT AS total_ns
        FROM (SELECT *, {_bucket(_MOST_STEP_ROWS)} AS bucket FROM ({rows})) GROUP BY bucket ORDER BY 1"""


def _coarser_work(rows: str) -> str:
    return f"""
        WITH work AS MATERIALIZED ({rows}), periods AS (
            SELECT *, {_bucket(_MOST_PERIODS)} AS bucket FROM (SELECT DISTINCT start_ns, end_ns, steps FROM work)
        ), merged AS (
            SELECT bucket, min(start_ns) AS start_ns, max(end_ns) AS end_ns, sum(steps)::BIGINT AS steps
            FROM periods GROUP BY bucket
        )
        SELECT merged.start_ns, merged.end_ns, merged.steps, layer, name, sum(count)::BIGINT AS count,
               sum(gpu_ns)::BIGINT AS gpu_ns
        FROM work JOIN periods USING (start_ns, end_ns) JOIN merged USING (bucket) GROUP BY ALL ORDER BY 1"""


def _bucket(most_rows: int) -> str:
    """The width is a power of two, so that rows which were merged before are never split across buckets."""
    width = f"pow(2, greatest(0, ceil(log2(sum(steps) OVER () / {most_rows}))))"
    return (
        f"floor((sum(steps) OVER (ORDER BY start_ns ROWS UNBOUNDED PRECEDING) - steps) / {width})"
    )
