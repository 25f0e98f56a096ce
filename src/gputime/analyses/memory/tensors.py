"""What `--memory` shows: which layers and lines held the tensors at the peak, and what outlives a step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gputime.analyses.memory.allocations import Holder, MemoryUse
from gputime.analyses.memory.blocks import Blocks, Live
from gputime.analyses.origins.breakdown import Grouper
from gputime.analyses.origins.totals import OriginTotal
from gputime.analyses.sweep.summary import Summary
from gputime.model.labels import WorkLabel
from gputime.model.run import ProcessModel
from gputime.model.steps import Steps

_TENSOR = WorkLabel("tensor", "")


@dataclass(frozen=True)
class TensorMemory:
    process: int
    device: int | None
    tensors: int  # that were ever allocated
    peak_bytes: int
    peak_ns: int
    reserved_peak_bytes: int | None
    by_layer: list[Holder]  # at the peak
    by_line: list[Holder]
    # What a steady step allocates and keeps into the next one. None if there are no two such steps.
    surviving: list[Holder] | None


def tensor_memory(
    summary: Summary, timed: Summary, uses: Sequence[MemoryUse]
) -> list[TensorMemory]:
    if not summary.model.profile.has("tensors"):
        return []
    # PyTorch states its own total, which also holds where events were dropped.
    peaks = summary.model.profile.rows(
        """
        WITH changes AS (
            SELECT process, device, start_ns AS time_ns, bytes, allocated_bytes FROM tensors
            UNION ALL SELECT process, device, end_ns, -bytes, NULL FROM tensors WHERE end_ns NOT NULL
        ), totals AS (
            SELECT process, device, time_ns, coalesce(allocated_bytes, sum(bytes) OVER in_order) AS total
            FROM changes WINDOW in_order AS (PARTITION BY process, device ORDER BY time_ns, bytes)
            QUALIFY bytes > 0
        )
        SELECT process, device, count(*), max(total), arg_max(time_ns, (total, -time_ns))
        FROM totals GROUP BY ALL ORDER BY ALL
        """
    )
    reserved = {
        (each.process, each.device): each.peak_bytes for each in uses if each.memory == "device"
    }
    found = []
    for number, device, count, peak_bytes, peak_ns in peaks:
        blocks = Blocks(summary.processes[number].model, device)
        (live,) = blocks.live_at([peak_ns])
        steps = timed.processes[number].steps
        found.append(
            TensorMemory(
                process=number,
                device=device,
                tensors=count,
                peak_bytes=peak_bytes,
                peak_ns=peak_ns,
                reserved_peak_bytes=reserved.get((number, device)),
                by_layer=_by_layer(blocks.process, live),
                by_line=blocks.by_line(live),
                surviving=_surviving(blocks, steps) if steps and steps.count else None,
            )
        )
    return found


def _by_layer(process: ProcessModel, live: Sequence[Live]) -> list[Holder]:
    """Folds and names the layers as the table of GPU time does, with bytes in the place of time."""
    totals = [
        OriginTotal(process.origins.of(stack), _TENSOR, stack, True, count, count, size, size)
        for stack, count, size in live
    ]
    rows = Grouper([each for each in totals if not each.origin.is_set_up], None).by("layer").rows
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for name, count, size in (
        *(("weights", each.pieces, each.ns) for each in totals if each.origin.is_set_up),
        *((each.name or "outside the layers", round(each.count), each.gpu_ns) for each in rows),
    ):
        sizes[name] += size
        counts[name] += count
    return (
        [Holder(name, None, None, counts[name], size) for name, size in sizes.most_common()]
        if rows
        else []
    )


def _surviving(blocks: Blocks, steps: Steps) -> list[Holder] | None:
    """Returns what the last steady step but one allocated, and kept for at least the length of a step."""
    pairs = np.flatnonzero(steps.counted[:-1] & steps.counted[1:])
    if not len(pairs):
        return None
    start_ns, end_ns, later_ns = steps.cpu_edges[pairs[-1] : pairs[-1] + 3].tolist()
    rows = blocks.process.profile.rows(
        f"""SELECT stack, count(*), sum(bytes) FROM {blocks.sql}
            WHERE start_ns >= {start_ns} AND start_ns < {end_ns}
              AND end_ns - {min(end_ns - start_ns, later_ns - end_ns)} >= start_ns
            GROUP BY ALL ORDER BY ALL"""
    )
    return blocks.by_line([Live(*each) for each in rows])
