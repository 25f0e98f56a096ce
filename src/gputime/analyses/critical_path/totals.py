"""Adds up the critical path by what it is made of, and by the origin of its work."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gputime.analyses.critical_path.segments import PathPart, Segment, trace_path
from gputime.analyses.origins.breakdown import Breakdown, Grouper
from gputime.analyses.origins.totals import OriginTotal
from gputime.analyses.steps.scope import StepScope
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.analyses.time.accounting import busiest
from gputime.errors import GputimeError
from gputime.model.launch_stream import has_callbacks, has_unnamed_events
from gputime.model.origin_keys import ORIGIN_KEYS, origin_keys, origin_of
from gputime.model.run import ProcessModel
from gputime.model.slices import TimeSlice, slice_edges
from gputime.model.steps import Steps
from gputime.profile.columns import LARGEST


@dataclass(frozen=True)
class CriticalPath:
    process: int
    steps: int | None  # over how many the times are the mean; None if they cover the whole run
    parts: dict[str, int]
    breakdown: Breakdown  # the CPU's time and the launching count for the work that they lead up to
    guesses_events: bool
    guesses_callbacks: bool


def critical_path(
    summary: Summary, scope: StepScope | None, span: tuple[int, int], aspect: str, unfold: bool
) -> CriticalPath:
    if not (process := process_to_follow(summary, scope)):
        raise GputimeError(
            "The critical path needs both CUDA calls and GPU work, and this profile lacks one.",
            "Record without `--calls none`.",
        )
    model = process.model
    if model.profile.has("metrics"):
        raise GputimeError(
            "Hardware counters make each launch wait, so this run's critical path is not the program's.",
            "Record without --metrics.",
        )
    counted = scope.steps.on_gpu if scope else process.coverage.stretches.clipped(*span)
    # Cutting long spans bounds the memory.
    spans = [
        piece
        for start_ns, end_ns in zip(counted.starts.tolist(), counted.ends.tolist(), strict=True)
        for piece in pairwise([start_ns, *slice_edges(model, start_ns, end_ns), end_ns])
    ]
    sums = _Sums(model)
    if spans:
        trace_path(model.profile, spans, lead_in_ns(process.steps, spans[0][0]), sums.add)
    steps = scope.steps.count if scope else None
    return CriticalPath(
        model.number,
        steps,
        {part.name.lower(): sums.parts[part] // (steps or 1) for part in PathPart},
        Grouper(sums.origin_totals(), steps, unfold).by(aspect),
        has_unnamed_events(model.profile),
        has_callbacks(model.profile),
    )


def process_to_follow(summary: Summary, scope: StepScope | None) -> ProcessSummary | None:
    """Returns the process with the steps, or else the busiest GPU's. None if it lacks calls or GPU work."""
    time = busiest(summary.times)
    process = scope.process if scope else time and summary.processes[time.account.process]
    if process and process.model.profile.has("calls") and len(process.work.groups):
        return process
    return None


def lead_in_ns(steps: Steps | None, start_ns: int) -> int:
    """Returns from when to read, to know the launches and the queue at `start_ns`."""
    earlier = int(np.searchsorted(steps.edges, start_ns, "right")) - 2 if steps else -1
    return int(steps.cpu_edges[earlier]) if steps and earlier >= 0 else -LARGEST


class _Sums:
    def __init__(self, process: ProcessModel) -> None:
        self._process = process
        self.parts: Counter[PathPart] = Counter()
        # Both are by the work's label and ORIGIN_KEYS.
        self._ns: Counter[tuple[int, ...]] = Counter()
        self._pieces: Counter[tuple[int, ...]] = Counter()

    def add(self, segments: list[Segment]) -> None:
        by_work: Counter[tuple[int, int]] = Counter()
        for start_ns, end_ns, part, work in segments:
            self.parts[part] += end_ns - start_ns
            if work:
                by_work[work.start, work.end] += end_ns - start_ns
        if not by_work:
            return
        time_slice = TimeSlice(self._process, min(by_work)[0], max(by_work)[0] + 1)
        rows, keys = time_slice.work, origin_keys(time_slice)
        columns = rows.starts, rows.ends, rows.labels, *(keys[name] for name in ORIGIN_KEYS)
        for row in zip(*(each.tolist() for each in columns), strict=True):
            if ns := by_work.pop(row[:2], 0):
                self._ns[row[2:]] += ns
                self._pieces[row[2:]] += 1

    def origin_totals(self) -> list[OriginTotal]:
        reader = self._process.reader
        return [
            OriginTotal(
                origin_of(self._process, key[1:], reader.range_labels.labels),
                reader.work_labels.labels[key[0]],
                stack=key[2],
                has_call=True,
                pieces=self._pieces[key],
                launches=self._pieces[key],
                ns=ns,
                elapsed_ns=ns,
            )
            for key, ns in self._ns.items()
        ]
