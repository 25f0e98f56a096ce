"""What a rule is given to look at."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict

import numpy as np
from msgspec import structs

from gputime.analyses.findings.flaw import Whereabouts
from gputime.analyses.origins.totals import origin_totals
from gputime.analyses.sweep.summary import ProcessSummary
from gputime.analyses.time.accounting import DeviceTime
from gputime.analyses.totals.reducers import CallTotals, WorkTotals
from gputime.frameworks import pytorch
from gputime.model.groups import Groups, Span
from gputime.model.host_samples import SampledProcess, sampled_process
from gputime.model.intervals import Intervals
from gputime.model.origin_keys import Launcher
from gputime.model.run import Device
from gputime.model.source_lines import Place, SourceMap
from gputime.model.steps import Steps
from gputime.profile.profile import Profile

_SMALLEST_SHARE = 0.05
_SMALLEST_NS = 1_000_000
_NEARLY_ALL = 0.9
_WIDEST_RANGE = 2
# A fix usually removes some small overheads beside the flaw: at most this share of the stake, or of the rest.
_BESIDE_THE_STAKE, _OF_THE_REST = 0.25, 0.15


class CommonFields(TypedDict):
    process: int
    device: int | None
    at_stake_ns: int
    example: Span | None
    where: Whereabouts
    framework: str | None
    steps: int | None


@dataclass(frozen=True)
class Subject:
    """One GPU of one process, in the whole run or in the steps that are counted."""

    process: ProcessSummary
    work: WorkTotals  # on this GPU
    calls: CallTotals
    time: DeviceTime
    steps: Steps | None  # None for the whole run
    sources: SourceMap
    # What the same rule has found at stake elsewhere. Only the worst is reported, so a rule need not
    # look into anything smaller, and the cost of a report does not grow with its queries for each process.
    stake_to_beat_ns: int = -1

    @property
    def number(self) -> int:
        return self.time.account.process

    @property
    def profile(self) -> Profile:
        return self.process.model.profile

    @property
    def sampled(self) -> SampledProcess | None:
        return sampled_process(self.profile, self.number)

    @property
    def span(self) -> Intervals:
        """Returns the time that the rules look at."""
        return (
            self.steps.on_gpu
            if self.steps
            else self.process.coverage.devices[self.time.device].active
        )

    @property
    def long_gaps(self) -> Intervals:
        gaps = self.time.totals.gaps.long.single
        return Intervals.union_of(gaps.starts, gaps.ends)

    @property
    def gpu(self) -> Device:
        return self.process.model.run.devices.get((self.number, self.time.account.device), Device())

    @property
    def busy_ns(self) -> int:
        times = self.time.totals.times
        return times.kernels + times.communication + times.copies

    def step_between(self, low_ns: float, high_ns: float) -> tuple[int, int] | None:
        """Turns a range for the time of all steps into one for a step. None if it is too wide to help."""
        if not self.steps:
            return None
        high_ns = min(high_ns, self.time.active_ns)
        low, high = (round(ns / self.steps.count) for ns in (min(low_ns, high_ns), high_ns))
        return (low, high) if 0 < high <= _WIDEST_RANGE * low else None

    def step_without(self, ns: float, at_least: float) -> tuple[int, int] | None:
        """Projects the step after a fix that removes this time, or at least that share of it."""
        rest_ns = self.time.active_ns - ns
        return self.step_between(
            rest_ns - min(_BESIDE_THE_STAKE * ns, _OF_THE_REST * rest_ns),
            rest_ns + (1 - at_least) * ns,
        )

    def without_stacks(self, stacks: Collection[int]) -> "Subject":
        """Returns the subject as it would be without the work and the short gaps at these stacks."""

        def others(groups: Groups) -> Groups:
            return groups.where(~np.isin(groups["stack"], list(stacks)))

        gaps = structs.replace(self.time.totals.gaps, short=others(self.time.totals.gaps.short))
        return replace(
            self,
            work=structs.replace(self.work, groups=others(self.work.groups)),
            time=replace(self.time, totals=structs.replace(self.time.totals, gaps=gaps)),
        )

    def is_worst(self, ns: float) -> bool:
        return ns > self.stake_to_beat_ns

    def matters(self, ns: float) -> bool:
        return ns >= max(_SMALLEST_NS, _SMALLEST_SHARE * self.time.working_ns) and self.is_worst(ns)

    def runtime_chores(self) -> int:
        """Counts the launches for which GCC's OpenACC allocates, uploads and frees the arguments.

        No user can prevent that, so it is not held against the program.
        """
        if not self.profile.has("openacc"):
            return 0
        return self.count_on_cpu(
            "openacc", "name = 'enqueue_upload' AND stack NOT NULL AND subject IS NULL"
        )

    def count_on_cpu(self, table: str, condition: str) -> int:
        """Counts the rows of a table that meet the condition, and start in the subject's time."""
        if not self.steps:
            return int(self.profile.row(f"SELECT count(*) FROM {table} WHERE {condition}")[0])
        rows = self.profile.arrays(
            f"SELECT start_ns FROM {table} WHERE {condition} AND start_ns NOT NULL"
        )
        return int(self.steps.on_cpu.contains(rows["start_ns"]).sum())

    def blame(self, at_stake_ns: int, culprits: Groups) -> CommonFields:
        """Returns the fields that every flaw has, including its source lines and an example span.

        `culprits` is the work, calls or gaps that cause the flaw, with their `ns` grouped by
        `stack`. The example is the longest culprit at the costliest line.
        """
        located = (
            culprits.where(culprits["launcher"] != Launcher.UNKNOWN)
            if "launcher" in culprits.keys
            else culprits
        )
        ns_by_stack = located.sum_by("stack", "ns")
        ns_by_place: Counter[Place | None] = Counter()
        for stack, ns in ns_by_stack.items():
            ns_by_place[self.sources.place(self.number, stack)] += ns
        where = self.whereabouts(ns_by_place)
        if where.lines:
            at_line = (
                stack
                for stack in ns_by_stack
                if self.sources.place(self.number, stack) == where.lines[0]
            )
            culprits = culprits.among("stack", at_line)
        return self.common_fields(at_stake_ns, culprits.longest_span(), where)

    def common_fields(
        self, at_stake_ns: int, example: Span | None, where: Whereabouts | None = None
    ) -> CommonFields:
        return {
            "process": self.number,
            "device": self.time.account.device,
            "at_stake_ns": at_stake_ns,
            "example": example,
            "where": where or Whereabouts(),
            "framework": self.process.framework,
            "steps": self.steps.count if self.steps else None,
        }

    @cached_property
    def is_in_generate(self) -> bool:
        """Returns whether most of the work is under transformers' generate, which has its own way to compile."""
        files = {each.file for each in self.sources.frames.of(self.number).values()}
        if not any(map(pytorch.generates_text, filter(None, files))):
            return False
        totals = list(origin_totals(self.process.model, self.work))
        inside = sum(each.pieces for each in totals if each.origin.is_in_generate)
        return 2 * inside > sum(each.pieces for each in totals)

    @staticmethod
    def whereabouts(ns_by_place: Counter[Place | None]) -> Whereabouts:
        costliest = [(place, ns) for place, ns in ns_by_place.most_common(3) if place][:2]
        total_ns = ns_by_place.total()
        for some in (dict(costliest[:1]), dict(costliest)) if costliest else ():
            if (ns := sum(some.values())) >= _NEARLY_ALL * total_ns:
                return Whereabouts(tuple(some), is_most=True, is_all=ns == total_ns)
        return Whereabouts(tuple(place for place, _ in costliest[:1]))
