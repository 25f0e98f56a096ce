"""Looks up what the details panel says about events, beyond their own rows."""

from collections.abc import Sequence

import numpy as np

from gputime.analyses.sweep.summary import Summary
from gputime.model.enclosing import function_place, functions_at
from gputime.model.events import NONE
from gputime.model.origin_keys import origins_in
from gputime.model.origins import Origin
from gputime.model.ownership import range_threads
from gputime.model.slices import each_slice
from gputime.model.source_lines import Place
from gputime.profile.database import literals

_LAUNCHES_AT_AN_END = 200


class Describer:
    """Each method takes the events of one track, sorted by start."""

    def __init__(self, summary: Summary) -> None:
        self._processes = summary.processes

    def call_sites(
        self, process: int, thread: int | None, starts: Sequence[int], stacks: Sequence[int | None]
    ) -> list[Place | None]:
        model = self._processes[process].model
        threads = np.full(len(starts), NONE if thread is None else thread)
        codes = functions_at(model, np.array(starts), threads).tolist()
        labels = model.reader.range_labels.labels
        functions = {code: function_place(labels[code]) for code in set(codes) - {NONE}}
        return [
            functions.get(code) or model.run.sources.place(process, stack)
            for code, stack in zip(codes, stacks, strict=True)
        ]

    def origins(
        self, process: int, starts: Sequence[int], correlations: Sequence[int]
    ) -> list[Origin | None]:
        summary, wanted = self._processes[process], np.array(starts)
        found: dict[tuple[int, int], Origin] = {}
        if summary.work.scopes or summary.model.profile.has("frames"):
            for time_slice in each_slice(summary.model, starts[0], starts[-1] + 1):
                origins, positions = origins_in(time_slice)
                work = time_slice.work
                rows = np.isin(work.starts, wanted)
                keys = zip(
                    work.starts[rows].tolist(), work.correlations[rows].tolist(), strict=True
                )
                found.update(
                    zip(keys, map(origins.__getitem__, positions[rows].tolist()), strict=True)
                )
        return [found.get(each) for each in zip(starts, correlations, strict=True)]

    def steps(self, process: int, starts: Sequence[int], on_gpu: bool) -> list[int] | None:
        """Returns the number of each event's step, or -1. On the CPU, a step begins with its first launch."""
        summary = self._processes.get(process)
        if not (summary and (steps := summary.steps)):
            return None
        numbers = np.searchsorted(steps.edges if on_gpu else steps.cpu_edges, starts, "right") - 1
        return list(np.where(numbers < len(steps), numbers, -1).tolist())

    def launched(
        self, process: int, thread: int | None, starts: Sequence[int], ends: Sequence[int]
    ) -> list[tuple[int, int] | None]:
        """Returns when the work of each range ran: from the start of its first launch's to the end of its last's."""
        model = self._processes[process].model
        if not (model.profile.has("calls") and model.profile.has("gpu_work")):
            return [None] * len(starts)
        helpers = [each for each in model.backward_threads if thread in range_threads(model, each)]
        owned = "true" if thread is None else f"thread IN ({literals([thread, *helpers])})"
        calls = f"""
            SELECT start_ns, correlation FROM calls WHERE start_ns BETWEEN {starts[0]} AND {max(ends)}
               AND kind IN ('launch', 'graph', 'copy', 'memset') AND NOT nested AND {owned}"""
        if len(starts) == 1:  # which may hold millions
            calls = " UNION ".join(
                f"({calls} ORDER BY start_ns {order} LIMIT {_LAUNCHES_AT_AN_END})"
                for order in ("ASC", "DESC")
            )
        rows = model.profile.arrays(
            f"""SELECT calls.start_ns AS called, min(work.start_ns) AS first, max(work.end_ns) AS last
                FROM ({calls}) AS calls JOIN gpu_work AS work USING (correlation)
                WHERE work.end_ns NOT NULL GROUP BY correlation, called ORDER BY called"""
        )
        firsts, lasts = (np.searchsorted(rows["called"], each).tolist() for each in (starts, ends))
        return [
            (int(rows["first"][first:last].min()), int(rows["last"][first:last].max()))
            if first < last
            else None
            for first, last in zip(firsts, lasts, strict=True)
        ]
