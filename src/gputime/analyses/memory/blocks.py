"""The blocks of one GPU's memory over time: the tensors if they were recorded, or else the allocations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from gputime.analyses.memory.allocations import HELD, Holder, added_up
from gputime.model.events import NONE
from gputime.model.run import ProcessModel
from gputime.model.source_lines import Place
from gputime.profile.columns import LARGEST
from gputime.profile.database import literal


class Live(NamedTuple):
    """What one stack holds."""

    stack: int
    blocks: int
    bytes: int


@dataclass(frozen=True)
class Blocks:
    process: ProcessModel
    device: int | None

    @property
    def are_tensors(self) -> bool:
        return self.process.profile.has("tensors")

    @property
    def sql(self) -> str:
        device = literal(self.device)
        if self.are_tensors:
            return f"""(
                SELECT start_ns, coalesce(end_ns, {LARGEST}) AS end_ns, bytes, coalesce(stack, {NONE}) AS stack
                FROM tensors WHERE device IS NOT DISTINCT FROM {device})"""
        return f"""(
            SELECT start_ns, end_ns, bytes, coalesce(stack, {NONE}) AS stack FROM ({HELD}) LEFT JOIN (
                SELECT correlation, any_value(stack) AS stack FROM calls
                WHERE kind = 'allocate' AND NOT nested GROUP BY ALL) USING (correlation)
            WHERE space = 'device' AND gpu IS NOT DISTINCT FROM {device})"""

    def live_at(self, times: Sequence[int]) -> list[list[Live]]:
        """Returns, for each of the times, what each stack held then."""
        rows = self.process.profile.rows(
            f"""
            SELECT time_ns, stack, count(*), sum(bytes)
            FROM {self.sql} JOIN (SELECT unnest({sorted(set(times))}) AS time_ns)
                            ON start_ns <= time_ns AND time_ns < end_ns
            GROUP BY ALL ORDER BY ALL
            """
        )
        return [[Live(*rest) for time_ns, *rest in rows if time_ns == each] for each in times]

    def recurring_bytes(self, times: Sequence[int]) -> int:
        """Adds up the lasting blocks of those sizes that were allocated between every two of the times."""
        in_each = " AND ".join(
            f"bool_or(start_ns > {start_ns} AND start_ns <= {end_ns})"
            for start_ns, end_ns in pairwise(times)
        )
        (total,) = self.process.profile.row(
            f"""SELECT coalesce(sum(total), 0) FROM (
                SELECT sum(bytes) AS total FROM {self.sql}
                WHERE start_ns > {times[0]} AND start_ns <= {times[-1]} AND end_ns > {times[-1]}
                GROUP BY bytes HAVING {in_each})"""
        )
        return int(total)

    def latest_start(self, start_ns: int, end_ns: int, stacks: Sequence[int] = ()) -> int | None:
        of_stacks = f"AND stack IN (SELECT unnest({list(stacks)}))" if stacks else ""
        (time_ns,) = self.process.profile.row(
            f"SELECT max(start_ns) FROM {self.sql} WHERE start_ns BETWEEN {start_ns} AND {end_ns} {of_stacks}"
        )
        return None if time_ns is None else int(time_ns)

    def by_line(self, live: Sequence[Live]) -> list[Holder]:
        """Returns the lines that hold anything, the largest first."""
        places = (self.process.origins.of(each.stack).line for each in live)
        holders = added_up(
            Holder(str(place or "(no line)"), *_file_and_line(place), each.blocks, each.bytes)
            for each, place in zip(live, places, strict=True)
        )  # fmt: skip
        return [each for each in holders if each.bytes > 0]


def _file_and_line(place: Place | None) -> tuple[str | None, int | None]:
    return (place.file, place.line) if place else (None, None)


def total_bytes(live: Sequence[Live]) -> int:
    return sum(each.bytes for each in live)


def difference(before: Sequence[Live], after: Sequence[Live]) -> list[Live]:
    blocks: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    for sign, live in ((-1, before), (1, after)):
        for each in live:
            blocks[each.stack] += sign * each.blocks
            sizes[each.stack] += sign * each.bytes
    return [Live(stack, blocks[stack], size) for stack, size in sizes.items() if size]
