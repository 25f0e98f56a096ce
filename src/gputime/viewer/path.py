"""The critical path of a stretch of the timeline, as spans to keep lit."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from gputime.analyses.critical_path.segments import PathPart, Segment, trace_path
from gputime.analyses.critical_path.totals import lead_in_ns
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.reports.critical_path_text import parts_text
from gputime.viewer.lanes import lane_id
from gputime.viewer.steps import scope_of

_MOST_PIECES = 40_000


def path_process(summary: Summary) -> ProcessSummary | None:
    """Returns the process that the report's critical path is about, if it can have one."""
    scope = scope_of(summary)
    process = (
        scope.process
        if scope
        else max(
            summary.processes.values(), key=lambda each: each.work.groups.total("ns"), default=None
        )
    )
    profile = summary.model.profile
    is_fit = process and process.model.profile.has("calls") and len(process.work.groups)
    return process if is_fit and not profile.has("metrics") else None


def path_between(
    summary: Summary, from_ns: int, to_ns: int, middle_ns: int
) -> dict[str, Any] | None:
    """Returns the path of the steps in this span, or of as many around `middle_ns` as have little enough work."""
    if not (process := path_process(summary)) or not len(active := process.coverage.stretches):
        return None
    first_ns, last_ns = int(active.starts[0]), int(active.ends[-1])
    steps = process.steps
    working_ns = int(np.median(steps.durations)) * len(steps) if steps else last_ns - first_ns
    reach_ns = working_ns * _MOST_PIECES // process.work.groups.total("count") // 2
    middle_ns = min(max(middle_ns, first_ns), last_ns)
    start_ns, end_ns = (
        max(from_ns, first_ns, middle_ns - reach_ns),
        min(to_ns, last_ns, middle_ns + reach_ns),
    )
    if steps:
        start_ns = int(steps.edges[steps.edges <= start_ns].max(initial=first_ns))
        end_ns = int(steps.edges[steps.edges >= end_ns].min(initial=last_ns))
    if start_ns >= end_ns:
        return None
    segments: list[Segment] = []
    lead_ns = lead_in_ns(steps, start_ns) if steps else start_ns - 2 * reach_ns
    trace_path(process.model.profile, [(start_ns, end_ns)], lead_ns, segments.extend)

    parts: Counter[str] = Counter()
    lit: defaultdict[str, list[list[int]]] = defaultdict(list)
    for start, end, part, work in segments:
        parts[part.name.lower()] += end - start
        on_gpu = work and (
            part <= PathPart.COPIES or (end == work.start and end - start < work.end - end)
        )
        spans = lit[
            lane_id(process.model.number, "kernel", work.device, work.stream)
            if work and on_gpu
            else "cpu"
        ]
        if spans and spans[-1][1] == start:
            spans[-1][1] = end
        else:
            spans.append([start, end])
    return {
        "process": process.model.number,
        "span": (start_ns, end_ns),
        "parts": parts_text(parts),
        "lit": list(lit.items()),
    }
