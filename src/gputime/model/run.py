"""The way into the model: a profile's events and its small tables, process by process."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gputime.frameworks import pytorch
from gputime.model.arrays import no_numbers
from gputime.model.earlier_work import earlier_work
from gputime.model.event_reader import WORK_TABLES, EventReader
from gputime.model.events import Calls, Events, Ranges, Spans, Work
from gputime.model.intervals import NEVER, Intervals
from gputime.model.layers import ModuleTree
from gputime.model.origins import OriginMap
from gputime.model.source_lines import SourceMap
from gputime.profile.columns import LARGEST, Numbers
from gputime.profile.database import literal
from gputime.profile.extents import Extent
from gputime.profile.profile import Profile

_E = TypeVar("_E", bound=Events)


class Device(NamedTuple):
    """A row of the table `devices`. Any field may be unknown."""

    name: str | None = None
    uuid: str | None = None
    multiprocessors: int | None = None
    compute_major: int | None = None
    compute_minor: int | None = None
    warps_per_sm: int | None = None
    registers_per_sm: int | None = None
    shared_bytes_per_sm: int | None = None
    blocks_per_sm: int | None = None
    memory_bytes: int | None = None


class RunModel:
    """Reads each small table once for all processes, since a query for each would cost far more."""

    def __init__(
        self, profile: Profile, reader: EventReader | None = None, sources: SourceMap | None = None
    ) -> None:
        self.profile = profile
        self.reader = reader or EventReader(profile)
        self.sources = sources or SourceMap(profile)
        self.modules = ModuleTree(profile)

    def processes(self) -> Iterator["ProcessModel"]:
        return (ProcessModel(self, number) for number in self.profile.processes)

    @cached_property
    def devices(self) -> dict[tuple[int, int | None], Device]:
        """Returns the GPUs by process and device number."""
        rows = self._by_process("devices", f"device, {', '.join(Device._fields)} FROM devices")
        return {
            (process, number): Device(*rest)
            for process, own in rows.items()
            for number, *rest in own
        }

    @cached_property
    def green_contexts(self) -> dict[tuple[int, int | None], int]:
        """Returns the multiprocessors of each context that has only some, by process and context."""
        rows = self._by_process("green_contexts", "context, multiprocessors FROM green_contexts")
        return {
            (process, context): size
            for process, own in rows.items()
            for context, size in own
            if size
        }

    @cached_property
    def _earlier_work(self) -> dict[int, Intervals]:
        return earlier_work(self.profile)

    @cached_property
    def _windows(self) -> dict[int, list[Any]]:
        return self._by_process(
            "windows", f"coalesce(start_ns, {-LARGEST}), coalesce(end_ns, {LARGEST}) FROM windows"
        )

    @cached_property
    def _backward_threads(self) -> dict[int, list[Any]]:
        named = f"contains(system_name, {literal(pytorch.BACKWARD_THREAD_NAME)})"
        return self._by_process(
            "threads", f"thread FROM threads WHERE thread NOT NULL AND (runs_backward OR {named})"
        )

    def _by_process(self, table: str, query: str) -> dict[int, list[Any]]:
        rows = defaultdict(list)
        if self.profile.has(table):
            for process, *rest in self.profile.rows(f"SELECT process, {query} ORDER BY ALL"):
                rows[process].append(rest)
        return rows


class ProcessModel:
    def __init__(self, run: RunModel, number: int) -> None:
        self.run = run
        self.number = number
        self.reader = run.reader
        self.profile = run.profile.of_processes([number])
        self.state = run.profile.processes[number].state
        self.origins = OriginMap(number, run.sources, run.modules)

    @cached_property
    def windows(self) -> Spans:
        """Returns the recording windows in order. There are none if the whole run was recorded."""
        return Spans(*np.array(self.run._windows.get(self.number, []), np.int64).reshape(-1, 2).T)

    @property
    def earlier_work(self) -> Intervals:
        return self.run._earlier_work.get(self.number, NEVER)

    @cached_property
    def backward_threads(self) -> list[int]:
        return [thread for (thread,) in self.run._backward_threads.get(self.number, [])]

    @cached_property
    def autotuner_stacks(self) -> Numbers:
        stacks = self.run.sources.autotuner_stacks(self.number)
        return np.array(stacks, np.int64) if stacks else no_numbers()

    def work(self, start_ns: int, end_ns: int) -> Work:
        return self._overlapping(Work, WORK_TABLES, start_ns, end_ns)

    def calls(self, start_ns: int, end_ns: int) -> Calls:
        return self._overlapping(Calls, ["calls"], start_ns, end_ns)

    def ranges(self, start_ns: int, end_ns: int) -> Ranges:
        return self._overlapping(Ranges, ["ranges"], start_ns, end_ns)

    def overheads(self, start_ns: int, end_ns: int) -> Ranges:
        return self._overlapping(Ranges, ["overheads"], start_ns, end_ns)

    def gather(
        self,
        kind: type[_E],
        tables: Sequence[str],
        may_hold: Callable[[Extent], bool],
        is_wanted: Callable[[_E], Numbers],
    ) -> _E:
        """Returns the wanted events in order, looking only in the files whose extents may hold some."""
        files = self.reader.each_file(kind, self.number, tables, may_hold)
        pieces = []
        for events in files:
            wanted = events[is_wanted(events)]
            pieces.append(wanted.copied() if 8 * len(wanted) < len(events) else wanted)
        return kind.joined(pieces).in_order()

    def _overlapping(self, kind: type[_E], tables: Sequence[str], start_ns: int, end_ns: int) -> _E:
        """Returns the events that overlap or touch the span, unclipped.

        Those with no times are included if the span ends at LARGEST.
        """
        return self.gather(
            kind,
            tables,
            lambda file: (
                (file.first_start_ns <= end_ns and file.last_end_ns >= start_ns)
                or (file.has_untimed and end_ns == LARGEST)
            ),
            lambda events: (
                (events.starts <= end_ns)
                & ((events.ends >= start_ns) | (events.starts >= start_ns))
            ),
        )
