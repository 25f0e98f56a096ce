"""A generated recording of a job with tensor, pipeline and data parallel groups. Each host has its own clock."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputime.profile import folder as layout
from gputime.profile.columns import Texts
from gputime.profile.database import connect
from gputime.profile.metadata import (
    FORMAT_VERSION,
    Invocation,
    Manifest,
    ProcessState,
    RecordingOptions,
    write_json,
)
from gputime.profile.writer import NewProcess, ProfileWriter

_TENSOR, _PIPELINE, _DATA = 1 << 20, 2 << 20, 3 << 20  # a group's id is that plus its lowest rank
_NAMES = ["layer", "ncclAllReduce", "ncclSend", "ncclRecv"]
_KERNELS = ["layer", "ncclDevKernel_AllReduce", *["ncclDevKernel_SendRecv"] * 2]
_LAYER, _ALL_REDUCE, _SEND, _RECEIVE = range(4)


@dataclass(frozen=True)
class Job:
    """A rank's number is (replica * stages + stage) * width + its place in the tensor group."""

    replicas: int
    stages: int = 4
    width: int = 8
    steps: int = 12
    slow_ranks: tuple[int, ...] = ()  # which take turns, step by step, at a pause of 4 ms
    stopped_rank: int | None = None  # which launches nothing from the middle of the last step


class _Operation(NamedTuple):
    """One for each rank of a stage. A time that is never reached is infinite."""

    what: int
    communicators: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


class _Simulation:
    def __init__(self, job: Job) -> None:
        self._job, self._chance = job, np.random.default_rng(0)
        shape = job.replicas, job.stages, job.width
        self.ranks = np.arange(np.prod(shape)).reshape(shape)
        self._now, self._pauses = np.full(shape, 1e6), np.zeros(shape)
        self._stopped = -1
        self.operations: list[list[_Operation]] = [[] for _ in range(job.stages)]
        for step in range(job.steps):
            if job.slow_ranks:
                self._pauses.flat[job.slow_ranks[step % len(job.slow_ranks)]] = 4e6
            for order in (range(job.stages), range(job.stages)[::-1]):
                if job.stopped_rank is not None and step == job.steps - 1 and order.step < 0:
                    self._stopped = job.stopped_rank
                self._pass(order)
            for stage in range(job.stages):
                self._all_reduce(stage, _DATA + self.ranks[:1, stage], axis=0)

    def _pass(self, order: range) -> None:
        for stage in order:
            self._now[:, stage] += self._pauses[:, stage]
            self._pauses[:, stage] = 0
            for _ in range(2):
                times = self._chance.normal(1e6 * (1 + stage / 2), 1e4, self._now[:, stage].shape)
                self._run(stage, _LAYER, 0, self._now[:, stage] + times)
                self._now[:, stage][self.ranks[:, stage] == self._stopped] = np.inf
                self._all_reduce(stage, _TENSOR + self.ranks[:, stage, :1], axis=1)
            if (following := stage + order.step) in order:
                ends = np.maximum(self._now[:, stage], self._now[:, following]) + 5e4
                self._run(stage, _SEND, _PIPELINE + self.ranks[:, 0], ends)
                self._run(following, _RECEIVE, _PIPELINE + self.ranks[:, 0], ends)

    def _all_reduce(self, stage: int, communicators: np.ndarray, axis: int) -> None:
        self._run(
            stage, _ALL_REDUCE, communicators, self._now[:, stage].max(axis, keepdims=True) + 1e5
        )

    def _run(
        self, stage: int, what: int, communicators: np.ndarray | int, ends: np.ndarray
    ) -> None:
        starts = self._now[:, stage].copy()
        communicators, ends = (
            np.broadcast_to(each, starts.shape) for each in (communicators, ends)
        )
        self.operations[stage].append(_Operation(what, communicators, starts, ends))
        self._now[:, stage] = ends + 2e4


def write_parallel_job(folder: Path, job: Job) -> None:
    simulation = _Simulation(job)
    sizes = {_TENSOR: job.width, _PIPELINE: job.stages, _DATA: job.replicas}
    with connect(folder.parent, folders=[folder]) as connection:
        writer = ProfileWriter(folder, connection, origin_ns=0)
        by_stage = [list(map(np.array, zip(*own, strict=True))) for own in simulation.operations]
        for (replica, stage, place), rank in np.ndenumerate(simulation.ranks):
            what, *rest = by_stage[stage]
            communicators, starts, ends = (each[:, replica, place] for each in rest)
            skew_ns = int(rank // 8 * 7919 % 100) * 10**9
            has_ended = job.stopped_rank is None
            end_ns = skew_ns + int(starts[starts < np.inf][-1]) + (10**8 if has_ended else 10**10)
            process = writer.add_process(
                ProcessState(f"node{rank // 8}", 1, rank=int(rank), end_ns=end_ns, ended=has_ended)
            )
            made = [
                {"communicator": each, "ranks": sizes[each >> 20 << 20], "start_ns": skew_ns}
                for each in set(communicators.tolist()) - {0}
            ]
            writer.add_records(process, "collective_calls", made)
            edges = (starts[:: len(starts) // job.steps] - 1e4 + skew_ns).tolist()
            steps = [
                {
                    "name": "step",
                    "kind": "push",
                    "thread": 1,
                    "start_ns": int(start),
                    "end_ns": int(min(end, end_ns)),
                }
                for start, end in pairwise([*edges, end_ns])
            ]
            writer.add_records(process, "ranges", steps)
            _add_events(writer, process, what, communicators, starts + skew_ns, ends + skew_ns)
        writer.finish(Manifest(FORMAT_VERSION, "benchmarks", "generated", None))
    invocation = Invocation("0" * 8, "node0", 2, None, ["train"], RecordingOptions(), 0, end_ns=1)
    write_json(layout.invocation_file(folder, invocation.id), invocation)


def _add_events(
    writer: ProfileWriter,
    process: NewProcess,
    what: np.ndarray,
    communicators: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
) -> None:
    ids, ones = np.arange(len(what)), np.ones(len(what), np.int64)
    sequences = np.zeros(len(what), np.int64)
    for each in np.unique(communicators):
        sequences[communicators == each] = np.arange((communicators == each).sum())

    def add(table: str, rows: np.ndarray, names: list[str], **columns: np.ndarray) -> None:
        kept = {name: column[rows].astype(np.int64) for name, column in columns.items()}
        writer.add(process, table, kept | {"name": Texts(what[rows], names)})

    is_called, launches = starts < np.inf, ["cudaLaunchKernel"] * len(_NAMES)
    add(
        "kernels",
        ends < np.inf,
        _KERNELS,
        start_ns=starts,
        end_ns=ends,
        correlation=ids,
        stream=ones,
    )
    add(
        "calls",
        is_called,
        launches,
        start_ns=starts - 8e3,
        end_ns=starts - 3e3,
        correlation=ids,
        thread=ones,
    )
    add(
        "collective_calls", is_called & (what != _LAYER), _NAMES, start_ns=starts - 9e3, thread=ones,
        communicator=communicators, bytes=ones << 20, sequence=np.ma.masked_where(what != _ALL_REDUCE, sequences),
    )  # fmt: skip
