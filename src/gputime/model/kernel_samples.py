"""The PC samples of each kernel, summed over the run."""

from collections import defaultdict
from typing import NamedTuple

from gputime.profile.profile import Profile


class Stalls(NamedTuple):
    """A row of `kernel_lines`; docs/format.md says what its columns mean."""

    samples: int
    reason: str
    file: str | None
    line: int | None
    text: str | None
    unit: str | None
    excess: float | None
    active_lanes: float | None
    branch_line: int | None


def kernel_samples(profile: Profile) -> dict[str, list[Stalls]]:
    """Returns each kernel's rows, by its name, those with most samples first."""
    if kernel_samples not in profile.remembered:
        found = defaultdict(list)
        for name, *row in (
            profile.rows(
                f"""SELECT name, sum(samples)::BIGINT AS total, {", ".join(Stalls._fields[1:])} FROM kernel_lines
                WHERE name NOT NULL AND reason NOT NULL AND samples > 0 GROUP BY ALL ORDER BY ALL DESC"""
            )
            if profile.has("kernel_lines")
            else ()
        ):
            found[name].append(Stalls(*row))
        profile.remembered[kernel_samples] = dict(found)
    known: dict[str, list[Stalls]] = profile.remembered[kernel_samples]
    return known
