"""One step of each rank, on a common clock, with the waiting in each collective."""

from collections import defaultdict
from typing import Any

from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.model.collectives import COLLECTIVES_SQL
from gputime.model.events import WorkKind
from gputime.model.intervals import Intervals
from gputime.model.slices import each_slice
from gputime.viewer.lanes import process_names
from gputime.viewer.steps import step_span

_MOST_RANKS, _MOST_COLLECTIVES, _COLUMNS = 64, 2000, 2000
_LONGEST_CHAIN = 3  # of communicators that leads from one rank to another


def ranks_in_step(summary: Summary, step: int | None) -> list[dict[str, Any]]:
    """With no step, it takes all of each rank's work. A row's times less its `zero_ns` are on the common clock."""
    order = process_names(summary.model.profile)
    ranks = [summary.processes[each] for each in order if each in summary.processes]
    rows = [
        row
        for each in ranks[:_MOST_RANKS]
        if each.model.state.rank is not None and (row := _row(each, step))
    ]
    matched: defaultdict[tuple[int, int], list[tuple[dict[str, Any], dict[str, Any]]]] = (
        defaultdict(list)
    )
    for row in rows:
        for each in row["collectives"]:
            if None not in (key := (each.pop("communicator"), each.pop("sequence"))):
                matched[key].append((row, each))
    complete = [own for own in matched.values() if len(own) == own[0][1]["ranks"]]
    for own in complete:
        shortest_ns = min(each["end_ns"] - each["start_ns"] for _, each in own)
        for _, each in own:
            each["waiting_ns"] = each["end_ns"] - each["start_ns"] - shortest_ns
    # A collective ends at about the same moment on all its ranks, whatever their clocks say.
    aligned = {each["process"] for each in rows[:1]}
    for own in complete * _LONGEST_CHAIN:
        for known, anchor in [each for each in own if each[0]["process"] in aligned][:1]:
            for row, each in (each for each in own if each[0]["process"] not in aligned):
                row["zero_ns"] = each["end_ns"] - (anchor["end_ns"] - known["zero_ns"])
                aligned.add(row["process"])
    lead_ns = max((each["zero_ns"] - each["span"][0] for each in rows), default=0)
    for row in rows:
        row["zero_ns"] -= lead_ns
    return rows if len(rows) > 1 else []


def _row(process: ProcessSummary, step: int | None) -> dict[str, Any] | None:
    steps, active, model = process.steps, process.coverage.stretches, process.model
    if (
        not len(process.work.groups)
        or not len(active)
        or (step is not None and not 0 <= step < len(steps or ()))
    ):
        return None
    start_ns, end_ns = (
        step_span(steps, step)
        if steps and step is not None
        else map(int, (active.starts[0], active.ends[-1]))
    )
    busy = Intervals.joined(
        *(
            each.running_work[each.work_kinds(each.running_work) != WorkKind.COMMUNICATION].union()
            for each in each_slice(model, start_ns, end_ns)
        )
    ).clipped(start_ns, end_ns)
    unseen_ns = (end_ns - start_ns) // _COLUMNS  # a gap that no screen would show
    busy = Intervals.union_of(busy.starts, busy.ends + unseen_ns)
    collectives = model.profile.stream(
        f"""SELECT min(name) AS name, start_ns, end_ns, communicator, min(sequence) AS sequence, max(ranks) AS ranks
            FROM ({COLLECTIVES_SQL}) WHERE start_ns >= {start_ns} AND start_ns < {end_ns} AND end_ns NOT NULL
            GROUP BY ALL ORDER BY start_ns LIMIT {_MOST_COLLECTIVES}"""
    )
    return {
        "process": model.number,
        "span": (start_ns, end_ns),
        "zero_ns": start_ns,
        "busy": list(zip(busy.starts.tolist(), (busy.ends - unseen_ns).tolist(), strict=True)),
        "collectives": [
            dict(zip(collectives.columns, each, strict=True)) for each in collectives.rows
        ],
    }
