"""The last sampled stack of each thread of a process that was killed or still runs."""

from dataclasses import dataclass

import numpy as np

from gputime.analyses.host.hot_spots import function_name
from gputime.model.host_samples import sampled_process
from gputime.model.source_lines import Place
from gputime.profile.profile import Profile
from gputime.profile.schema import THREAD_STATES

# A thread vanishes while its process is being killed, perhaps a sample before the others.
_DYING_NS = 50_000_000


@dataclass(frozen=True)
class LastStack:
    thread: int
    state: str
    for_ns: int  # how long the stack had been the same
    frames: list[Place]  # outermost first


def last_stacks(profile: Profile, number: int) -> list[LastStack]:
    """Returns the main thread's first."""
    if not (process := sampled_process(profile, number)):
        return []
    threads = profile.file_rows(
        f"""SELECT thread FROM ({profile.sampling.rows("sample_runs", [number])}) WHERE thread NOT NULL GROUP BY thread
            HAVING NOT last(is_gone ORDER BY end_ns, start_ns)
                OR max(end_ns) > {(process.state.end_ns or 0) - _DYING_NS}
            ORDER BY thread <> {process.state.pid}, thread"""
    )
    found = []
    for (thread,) in threads:
        own = process.samples[process.samples.threads == thread]
        if not len(own) or not (path := process.stacks.path(int(own.stacks[-1]))):
            continue
        first = np.flatnonzero(own.stacks != own.stacks[-1]).max(initial=-1) + 1
        frames = [
            Place(each.file or each.module or "", each.line, each.function or function_name(each))
            for each in path
        ]
        found.append(
            LastStack(
                thread, THREAD_STATES[own.states[-1]], int(own.ends[-1] - own.starts[first]), frames
            )
        )
    return found
