"""The critical path of a stretch of the timeline, as spans to keep lit."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gputime.analyses.critical_path.segments import PathPart, Segment, trace_path
from gputime.analyses.critical_path.totals import lead_in_ns, process_to_follow
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.reports.critical_path_text import parts_text
from gputime.viewer.lanes import lane_id
from gputime.viewer.steps import scope_of

_MOST_PIECES, _MOST_SPANS = 40_000, 1000


def path_process(summary: Summary) -> ProcessSummary | None:
    """Returns the process that the report's critical path is about, if it can have one."""
    if summary.model.profile.has("metrics"):
        return None
    return process_to_follow(summary, scope_of(summary))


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
    inner = steps.edges[(steps.edges > start_ns) & (steps.edges < end_ns)].tolist() if steps else []
    spans = list(pairwise([start_ns, *inner[:: 1 + len(inner) // _MOST_SPANS], end_ns]))
    paths: list[list[Segment]] = []
    lead_ns = lead_in_ns(steps, start_ns) if steps else start_ns - 2 * reach_ns
    trace_path(process.model.profile, spans, lead_ns, paths.append)
    return {
        "process": process.model.number,
        "span": (start_ns, end_ns),
        "parts": [(span, _parts(own)) for span, own in zip(spans, paths, strict=True)],
        "lit": _lit(process.model.number, chain(*paths)),
    }


def _parts(segments: list[Segment]) -> str:
    parts: Counter[str] = Counter()
    for start, end, part, _ in segments:
        parts[part.name.lower()] += end - start
    return parts_text(parts)


def _lit(process: int, segments: Iterable[Segment]) -> list[tuple[str, list[list[int]]]]:
    """Returns the spans by a stream's lane, or by "cpu". A short delay before work counts as part of it."""
    lit: defaultdict[str, list[list[int]]] = defaultdict(list)
    for start, end, part, work in segments:
        on_gpu = work and (
            part <= PathPart.COPIES or (end == work.start and end - start < work.end - end)
        )
        spans = lit[
            lane_id(process, "kernel", work.device, work.stream) if work and on_gpu else "cpu"
        ]
        if spans and spans[-1][1] == start:
            spans[-1][1] = end
        else:
            spans.append([start, end])
    return list(lit.items())
