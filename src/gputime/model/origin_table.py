"""Stores the origin of each piece of GPU work in the profile's database, for SQL to join."""

from dataclasses import dataclass

import numpy as np

from gputime.model.arrays import one_of_each
from gputime.model.events import NO_CORRELATION, NONE
from gputime.model.layers import dotted_name, path_text
from gputime.model.origin_keys import origins_in
from gputime.model.origins import Origin
from gputime.model.run import RunModel
from gputime.model.slices import each_slice
from gputime.profile.database import rows_sql
from gputime.profile.profile import Profile
from gputime.profile.renaming import nonce

ORIGIN_COLUMNS = {
    "phase": "VARCHAR",
    "layer": "VARCHAR",
    "layer_name": "VARCHAR",
    "operator": "VARCHAR",
    "inputs": "VARCHAR",
    "file": "VARCHAR",
    "line": "INTEGER",
    "function": "VARCHAR",
    "library_file": "VARCHAR",
    "library_line": "INTEGER",
    "recomputed": "BOOLEAN",
}


@dataclass(frozen=True)
class OriginTable:
    """Work has one origin for each launch and, within a graph's launch, for each stack that captured nodes."""

    origins: list[Origin]
    links: str  # the name of a table of `process`, `correlation`, `stack` and `origin`, a position in `origins`
    details: str  # and of one with `origin` and ORIGIN_COLUMNS

    def is_link_of(self, work: str, link: str) -> str:
        """Returns an SQL condition that a row of `links` belongs to a row of a table of GPU work."""
        return f"""{link}.process = {work}.process AND {link}.stack = coalesce({work}.stack, {NONE})
                   AND {link}.correlation = coalesce({work}.correlation, {NO_CORRELATION})"""

    def joined_to(self, work: str) -> str:
        """Returns the SQL that follows `FROM work` to give each row its details, as `origin`."""
        return f"""LEFT JOIN {self.links} AS link ON {self.is_link_of(work, "link")}
                   LEFT JOIN {self.details} AS origin ON origin.origin = link.origin"""


def origin_table(profile: Profile) -> OriginTable:
    if origin_table not in profile.remembered:
        profile.remembered[origin_table] = _store(profile)
    table: OriginTable = profile.remembered[origin_table]
    return table


def _store(profile: Profile) -> OriginTable:
    draft, links, details = (f"origins_{nonce()}" for _ in range(3))
    profile.rows(
        f"CREATE TABLE own.{draft} (process INTEGER, correlation BIGINT, stack BIGINT, origin INTEGER)"
    )
    numbers: dict[Origin, int] = {}
    for process in RunModel(profile).processes():
        for time_slice in each_slice(process):
            work = time_slice.work
            rows = one_of_each([work.correlations, work.stacks])[0]
            distinct, positions = origins_in(time_slice, rows)
            origins = [numbers.setdefault(each, len(numbers)) for each in distinct]
            profile.insert(
                f"own.{draft}",
                {
                    "process": np.full(len(rows), process.number),
                    "correlation": work.correlations[rows],
                    "stack": work.stacks[rows],
                    "origin": np.array(origins, np.int64)[positions],
                },
            )
    described = [(number, *_details(origin)) for origin, number in numbers.items()]
    profile.rows(  # a graph's launch may reach into several slices
        f"""CREATE TABLE own.{links} AS
                SELECT process, correlation, stack, min(origin) AS origin FROM own.{draft} GROUP BY ALL;
            DROP TABLE own.{draft};
            CREATE TABLE own.{details} AS {rows_sql({"origin": "INTEGER"} | ORIGIN_COLUMNS, described)}"""
    )
    return OriginTable(list(numbers), f"own.{links}", f"own.{details}")


def _details(origin: Origin) -> tuple[str | int | None, ...]:
    line, library = origin.line, origin.library_line
    return (
        origin.phase.value,
        path_text(origin.layer) or None,
        dotted_name(origin.layer) or None,
        origin.operator,
        origin.inputs or None,
        *((line.file, line.line, line.function) if line else (None, None, None)),
        *((library.file, library.line) if library else (None, None)),
        origin.is_recomputed,
    )
