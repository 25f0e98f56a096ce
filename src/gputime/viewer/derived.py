"""Spans that the timeline shows but no table stores: steps, layers and sampled stacks."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import islice

import numpy as np

from gputime.analyses.host.hot_spots import function_name, is_telling
from gputime.analyses.sweep.summary import ProcessSummary, Summary
from gputime.frameworks.framework import Phase
from gputime.model.events import NONE, WorkKind
from gputime.model.frames import Frame
from gputime.model.host_samples import SampledProcess, sampled_process
from gputime.model.layers import path_text
from gputime.model.origin_keys import ORIGIN_KEYS, origin_of, origins_in
from gputime.model.origins import Origin
from gputime.model.slices import TimeSlice, slice_edges
from gputime.model.stack_paths import is_users, place_of
from gputime.profile.columns import LARGEST, Numbers
from gputime.profile.database import rows_sql
from gputime.profile.profile import Profile
from gputime.profile.renaming import nonce
from gputime.profile.schema import THREAD_STATES
from gputime.reports.last_seen_text import STATES

LAYER_KINDS = ("forward", "backward", "optimizer", "layer")

_DEEPEST_LAYERS, _DEEPEST_USER_FRAMES = 6, 6
_MOST_SAMPLED_PROCESSES, _MOST_STEPS, _MOST_SLICES = 16, 1_000_000, 2
_LONGEST_PAUSE_NS = 50_000_000  # between two samples that still make one span
_LABEL_COLUMNS = {"label": "INTEGER", "kind": "VARCHAR", "name": "VARCHAR", "details": "VARCHAR"}

_Label = tuple[str, str, str | None]  # the kind, the name and the details
# The process, kind, owner, stream and number of rows.
_Track = tuple[int, str, int | None, None, int]


class DerivedSpans:
    """The layers of a long run are worked out only for the slices of time that are looked at."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._spans, self._names = (f"own.derived_{nonce()}" for _ in range(2))
        self._labels: dict[_Label, int] = {}
        self._stored_labels = 0
        self._with_layers: dict[int, tuple[ProcessSummary, list[int]]] = {}
        self._done: set[tuple[int, int]] = set()
        self.tracks: list[_Track] = []
        profile.rows(
            f"""CREATE TABLE {self._spans} (process INTEGER, owner BIGINT, row INTEGER, label INTEGER, number INTEGER,
                                            start_ns BIGINT, end_ns BIGINT);
                CREATE TABLE {self._names} AS {rows_sql(_LABEL_COLUMNS, [])}"""
        )

    @property
    def sql(self) -> str:
        return f"""(
            SELECT process, kind, nullif(owner, {NONE}) AS owner, row, concat(name, number) AS name, details,
                   start_ns, end_ns FROM {self._spans} JOIN {self._names} USING (label))"""

    def start(self, summary: Summary) -> None:
        for process in summary.processes.values():
            self._add_steps(process)
            self._note_layers(process)
        for number in islice(sorted(self._profile.sampled_numbers), _MOST_SAMPLED_PROCESSES):
            if sampled := sampled_process(self._profile, number):
                self._add_samples(sampled)
        self._store_labels()

    def prepare(
        self, from_ns: int, to_ns: int, processes: range | None, is_all: bool = False
    ) -> None:
        """Works out the layers in this span, unless there is too much work in it."""
        wanted = []
        for number, (_, edges) in self._with_layers.items():
            slices = range(bisect_right(edges, from_ns) - 1, bisect_right(edges, to_ns))
            if (processes is None or number in processes) and (
                is_all or len(slices) <= _MOST_SLICES
            ):
                wanted += [(number, each) for each in slices if (number, each) not in self._done]
        for number, place in wanted:
            process, edges = self._with_layers[number]
            self._add_layers(process, TimeSlice(process.model, edges[place], edges[place + 1]))
            self._done.add((number, place))
        self._store_labels()

    def _add_steps(self, process: ProcessSummary) -> None:
        if not (steps := process.steps) or len(steps) > _MOST_STEPS or self._profile.has("metrics"):
            return
        number, device = process.model.number, min(process.coverage.devices)
        labels = np.full(len(steps), self._label(("step", "Step ", None)))
        self._insert(
            number,
            device,
            0,
            labels,
            steps.edges[:-1],
            steps.edges[1:],
            number=np.arange(len(steps)),
        )
        self.tracks.append((number, "step", None if device == NONE else device, None, 1))

    def _note_layers(self, process: ProcessSummary) -> None:
        model, work = process.model, process.work
        if not (work.scopes or model.profile.has("frames") or model.backward_threads):
            return
        depths: dict[int, int] = {}
        for device, *keys in work.groups.by("device", *ORIGIN_KEYS).rows("device", *ORIGIN_KEYS):
            depth = len(_layer_labels(origin_of(model, keys, work.scopes)))
            depths[device] = max(depth, depths.get(device, 0))
        for device, depth in depths.items():
            if depth:
                self.tracks.append(
                    (model.number, "layer", None if device == NONE else device, None, depth)
                )
        if any(depths.values()):
            edges = [-LARGEST, *slice_edges(model, -LARGEST, LARGEST), LARGEST]
            self._with_layers[model.number] = process, edges

    def _add_layers(self, process: ProcessSummary, time_slice: TimeSlice) -> None:
        origins, positions = origins_in(time_slice)
        work = time_slice.work
        # Communication and copies often run beside the layers' kernels, and would cut their spans to pieces.
        is_drawn = (work.ends < LARGEST) & (time_slice.work_kinds(work) == WorkKind.COMPUTE)
        paths = list(map(_layer_labels, origins))
        for device in np.unique(work.devices).tolist():
            rows = np.flatnonzero(is_drawn & (work.devices == device))
            starts, ends = work.starts[rows], work.ends[rows]
            steps = np.searchsorted(process.steps.edges if process.steps else [], starts, "right")
            self._add_nested(
                process.model.number, device, paths, positions[rows], starts, ends, steps
            )

    def _add_samples(self, process: SampledProcess) -> None:
        for thread in np.unique(process.samples.threads).tolist():
            own = process.samples[process.samples.threads == thread]
            if len(np.unique(own.stacks)) < 2 and thread != process.state.pid:
                continue  # a helper that only ever waits
            kinds, positions = np.unique(
                np.column_stack((own.stacks, own.states)), axis=0, return_inverse=True
            )
            paths = [
                _stack_labels(process.stacks.path(stack), state) for stack, state in kinds.tolist()
            ]
            breaks = np.cumsum(own.starts > np.roll(own.ends, 1) + _LONGEST_PAUSE_NS)
            self._add_nested(
                process.number, thread, paths, positions.ravel(), own.starts, own.ends, breaks
            )
            if depth := max(map(len, paths)):
                self.tracks.append((process.number, "python", thread, None, depth))

    def _add_nested(
        self,
        process: int,
        owner: int,
        paths: Sequence[Sequence[_Label]],
        positions: Numbers,
        starts: Numbers,
        ends: Numbers,
        groups: Numbers,
    ) -> None:
        """Joins neighbours in one group into a span on each row, as far as their paths agree."""
        if not len(starts):
            return
        begins = np.diff(groups, prepend=groups[0] - 1) != 0
        for row in range(max(map(len, paths))):
            labels = np.array(
                [self._label(each[row]) if row < len(each) else NONE for each in paths]
            )[positions]
            begins[1:] |= labels[1:] != labels[:-1]
            firsts = np.flatnonzero(begins)
            kept = labels[firsts] != NONE
            lasts = np.maximum.reduceat(ends, firsts)
            self._insert(
                process, owner, row, labels[firsts][kept], starts[firsts][kept], lasts[kept]
            )

    def _insert(
        self,
        process: int,
        owner: int,
        row: int,
        labels: Numbers,
        starts: Numbers,
        ends: Numbers,
        **more: Numbers,
    ) -> None:
        same = {"process": process, "owner": owner, "row": row}
        columns = {name: np.full(len(labels), value) for name, value in same.items()}
        self._profile.insert(
            self._spans, columns | {"label": labels, "start_ns": starts, "end_ns": ends} | more
        )

    def _label(self, label: _Label) -> int:
        return self._labels.setdefault(label, len(self._labels))

    def _store_labels(self) -> None:
        new = [
            (id, *label) for label, id in islice(self._labels.items(), self._stored_labels, None)
        ]
        if new:
            self._profile.rows(f"INSERT INTO {self._names} {rows_sql(_LABEL_COLUMNS, new)}")
        self._stored_labels += len(new)


def _layer_labels(origin: Origin) -> list[_Label]:
    """The first row has the phase. A layer's name is its whole path."""
    if origin.phase == Phase.OTHER and not origin.layer:
        return []
    kind = origin.phase.value if origin.phase.value in LAYER_KINDS else "layer"
    depths = range(1, min(len(origin.layer), _DEEPEST_LAYERS) + 1)
    return [
        (kind, name, None)
        for name in (origin.phase.value, *(path_text(origin.layer[:n]) for n in depths))
    ]


def _stack_labels(path: list[Frame], state: int) -> list[_Label]:
    """Keeps the user's frames, the library function that they called, and the innermost one."""
    own = [place for place, frame in enumerate(path) if is_users(frame)]
    inner = list(filter(is_telling, path[own[-1] + 1 :] if own else path))
    frames = [*(path[each] for each in own[-_DEEPEST_USER_FRAMES:]), *inner[:1], *inner[1:][-1:]]
    labels: list[_Label] = [
        ("python", f"{function_name(each)} {place_of(each)}", f"File: {each.file}")
        if is_users(each)
        else ("python", function_name(each), each.file and f"File: {each.file}")
        for each in frames
    ]
    return (
        [*labels, ("python", f"({STATES[THREAD_STATES[state]]})", None)]
        if state and labels
        else labels
    )
