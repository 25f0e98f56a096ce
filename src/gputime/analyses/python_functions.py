"""torch.profiler's stacks. They are ranges named `file(line): function`, with the function's first
line rather than the calling one."""

import re
from dataclasses import dataclass

import numpy as np

from gputime.analyses.source_lines import Place
from gputime.analyses.timeline import NONE
from gputime.profile.columns import Numbers
from gputime.profile.database import literals
from gputime.profile.profile import Profile
from gputime.symbols.libraries import is_library_file

_NAME = re.compile(r"(.+\.py)\((\d{1,9})\): (.*)")


@dataclass(frozen=True)
class UserFunctions:
    places: list[Place]
    # For each thread: the times at which its innermost function changes, and what it changes to.
    changes: dict[int, tuple[Numbers, Numbers]]

    def at(self, threads: Numbers, times: Numbers) -> Numbers:
        """Numbers for `place`."""
        found = np.full(len(times), NONE)
        for thread, (moments, functions) in self.changes.items():
            rows = threads == thread
            found[rows] = functions[np.searchsorted(moments, times[rows], "right") - 1]
        return found

    def place(self, number: int) -> Place | None:
        return None if number == NONE else self.places[number]


def user_functions(process: Profile) -> UserFunctions | None:
    if not process.has("ranges") or process.launches:
        return None
    names = (
        _NAME.fullmatch(name)
        for (name,) in process.rows("SELECT DISTINCT name FROM ranges WHERE kind = 'python'")
    )
    own = [name for name in names if name and not is_library_file(name[1])]
    if not own:
        return None
    numbers = {name[0]: number for number, name in enumerate(own)}
    changes = {}
    for thread, spans in process.rows(
        f"""
        SELECT thread, list((start_ns, end_ns, name) ORDER BY start_ns, end_ns DESC) FROM ranges
        WHERE kind = 'python' AND name IN ({literals(numbers)}) AND end_ns NOT NULL GROUP BY thread
        """
    ):
        changes[thread] = _innermost([(start, end, numbers[name]) for start, end, name in spans])
    return UserFunctions([Place(name[1], int(name[2]), name[3]) for name in own], changes)


def _innermost(spans: list[tuple[int, int, int]]) -> tuple[Numbers, Numbers]:
    never = 2**63 - 1
    changes, open_ = [(-never, NONE)], [(never, NONE)]
    for start, end, function in [*spans, (never - 1, never, NONE)]:
        while open_[-1][0] <= start:
            changes.append((open_.pop()[0], open_[-1][1]))
        open_.append((min(end, open_[-1][0]), function))
        changes.append((start, function))
    moments, functions = np.array(changes, np.int64).T
    return moments, functions
