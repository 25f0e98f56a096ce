"""The stack samples of one process, and the time that they stand for."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from gputime.model.events import NONE, Spans
from gputime.model.frames import Frame
from gputime.model.groups import Groups
from gputime.model.intervals import Intervals
from gputime.model.stack_paths import StackPaths
from gputime.profile.columns import Numbers
from gputime.profile.database import literal, literals
from gputime.profile.profile import Profile
from gputime.profile.schema import THREAD_STATES

RUNNING, GIL, GARBAGE_COLLECTION, FILE_IO, BLOCKED = range(len(THREAD_STATES))


class Samples(Spans, frozen=True):
    """A row for each run of equal samples of one thread. Each sample stands for the time until the next."""

    counts: Numbers
    threads: Numbers
    stacks: Numbers
    states: Numbers
    holds_gil: Numbers
    ns: Numbers  # all of its time, or after `during` the part that counts

    def during(self, times: Intervals) -> Self:
        """Returns the rows that have samples in these times, with the time of only those samples."""
        period = (self.ends - self.starts) // self.counts
        lasts = self.ends - period
        at_the_ends = times.contains(self.starts).astype(int) + times.contains(lasts)
        ns = times.time_in_each(Intervals(self.starts, lasts)) + at_the_ends * period // 2
        return replace(self, ns=ns)[ns > 0]

    def where_stack(self, test: Callable[[int], object]) -> Self:
        stacks = [each for each in np.unique(self.stacks).tolist() if test(each)]
        return self[np.isin(self.stacks, stacks)]

    @property
    def total_ns(self) -> int:
        return int(self.ns.sum())

    @property
    def count(self) -> float:
        return float((self.counts * (self.ns / np.maximum(1, self.ends - self.starts))).sum())

    def ns_by_stack(self) -> Counter[int]:
        return Counter(Groups.of({"stack": self.stacks}, {"ns": self.ns}).sum_by("stack", "ns"))


class SampledProcess:
    def __init__(self, profile: Profile, number: int) -> None:
        self.number = number
        self.state = profile.sampling.processes[number].state
        self._profile = profile

    @cached_property
    def samples(self) -> Samples:
        arrays = self._profile.file_arrays(
            f"""SELECT start_ns AS starts, end_ns AS ends, count AS counts, coalesce(thread, {NONE}) AS threads,
                       coalesce(stack, {NONE}) AS stacks, coalesce(holds_gil, false) AS holds_gil,
                       coalesce(list_position([{literals(THREAD_STATES)}], state) - 1, {RUNNING}) AS states,
                       end_ns - start_ns AS ns
                FROM ({self._profile.sampling.rows("sample_runs", [self.number])})
                WHERE count > 0 AND end_ns > start_ns ORDER BY start_ns, thread"""
        )
        return Samples(**arrays)

    @cached_property
    def stacks(self) -> StackPaths:
        rows = self._profile.file_rows(
            f"SELECT stack, {', '.join(Frame._fields)} FROM ({self._profile.sampling.frames([self.number])})"
        )
        frames = {stack: Frame(*fields) for stack, *fields in rows}
        # Libraries generate code, as for dataclasses, under the file name that `python -c` gives the user's.
        for stack, frame in frames.items() if "-c" not in self.state.command else ():
            if frame.file == "<string>":
                frames[stack] = frame._replace(file="<generated>")
        return StackPaths(frames)

    @cached_property
    def launching_samples(self) -> Samples:
        """Returns the samples of the thread that launches the most, or else of the main thread.

        Frameworks' own threads are passed over, since the user's thread waits for those.
        """
        own = self.samples.where_stack(self.stacks.line)
        threads = np.unique((own if len(own) else self.samples).threads).tolist()
        chosen = self.state.pid if self.state.pid in threads else next(iter(threads), NONE)
        if len(threads) > 1 and self.number in self._profile.processes:
            busiest = self._profile.rows(
                f"""SELECT thread FROM calls
                    WHERE process = {self.number} AND kind IN ('launch', 'graph') AND thread IN ({literals(threads)})
                    GROUP BY thread ORDER BY count(*) DESC, thread LIMIT 1"""
            )
            chosen = busiest[0][0] if busiest else chosen
        return self.samples[self.samples.threads == chosen]

    def descendants_running(self, function: str, time_ns: int) -> list["SampledProcess"]:
        """Returns the children and grandchildren that were alive at that time, and ever ran the function."""
        sampling = self._profile.sampling
        log = sampling.processes[self.number].log
        states = {
            number: each.state for number, each in sampling.processes.items() if each.log == log
        }
        parents = {self.state.pid}
        parents |= {each.pid for each in states.values() if each.parent_pid in parents}
        alive = [
            number
            for number, each in states.items()
            if each.parent_pid in parents and (each.start_ns or 0) <= time_ns <= (each.end_ns or 0)
        ]
        rows = self._profile.file_rows(
            f"SELECT DISTINCT process FROM ({sampling.frames(alive)}) WHERE function = {literal(function)} ORDER BY 1"
        )
        return [SampledProcess(self._profile, number) for (number,) in rows]


def sampled_process(profile: Profile, number: int) -> SampledProcess | None:
    """Returns None for a process with no samples."""
    if number not in profile.sampling.processes:
        return None
    known: dict[int, SampledProcess] = profile.remembered.setdefault(sampled_process, {})
    if number not in known:
        known[number] = SampledProcess(profile, number)
    return known[number]
