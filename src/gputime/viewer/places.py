"""Finds the longest event of each row of the tables, so that a click on the row can go there."""

from gputime.model.event_tables import RANGE_NAME_SQL
from gputime.profile.profile import Profile

Place = tuple[int, int, int]  # a process, a start and an end

_PLACE = "(process, start_ns, end_ns)"
_TIMED = "start_ns NOT NULL AND end_ns NOT NULL"


def longest_of_each(profile: Profile) -> dict[str, dict[str, Place]]:
    sources = {
        "gpu": ("name", "gpu_work"),
        "calls": ("name", "(FROM calls WHERE NOT nested)"),
        "ranges": (RANGE_NAME_SQL, "(FROM ranges WHERE kind <> 'python')"),
    }
    return {
        table: dict(
            profile.rows(
                f"SELECT {name}, arg_max({_PLACE}, end_ns - start_ns) FROM {rows} WHERE {_TIMED} GROUP BY 1"
            )
        )
        for table, (name, rows) in sources.items()
    }
