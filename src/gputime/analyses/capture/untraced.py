"""Finds what CUPTI did not trace: work that the GPU launched itself, lost copies, and a shutdown."""

from collections.abc import Iterator

from gputime.analyses.capture.observation import Observation
from gputime.analyses.sweep.summary import Summary
from gputime.symbols.demangle import demangle


class GraphsFromTheGpu(Observation, frozen=True):
    launchers: list[str]  # the kernels that ran and that can launch a graph


class ChildKernels(Observation, frozen=True):
    parents: list[str]


class EarlierGraphs(Observation, frozen=True):
    pass


class OverlapOnStreams(Observation, frozen=True):
    total_ns: int
    elapsed_ns: int


class MissingCopies(Observation, frozen=True):
    copies: int


class MissingPeerCopies(Observation, frozen=True):
    copies: int
    is_certain: bool  # whether the calls say that the copies were between GPUs


class CuptiShutDown(Observation, frozen=True):
    process: str | None  # None if there is only one
    at_ns: int
    error: str


def untraced_problems(summary: Summary) -> Iterator[Observation]:
    processes = summary.model.profile.processes.values()
    for process in processes:
        notes = process.state.notes
        if (
            "cupti_shut_down" in notes
            and (at := notes.get("cupti_shut_down_at_ns", "")).isdecimal()
        ):
            label = process.label if len(processes) > 1 else None
            yield CuptiShutDown(label, int(at), notes["cupti_shut_down"])
    if launchers := _kernels_that_ran(summary, "launches_graphs"):
        yield GraphsFromTheGpu(launchers)


def untraced_notes(summary: Summary) -> Iterator[Observation]:
    if parents := _kernels_that_ran(summary, "launches_kernels"):
        yield ChildKernels(parents)
    if any(each.model.state.counts.get("earlier_graphs") for each in summary.processes.values()):
        yield EarlierGraphs()
    if overlap_ns := summary.overlap_on_streams_ns:
        total_ns = sum(each.work.groups.total("ns") for each in summary.processes.values())
        yield OverlapOnStreams(total_ns, total_ns - overlap_ns)


def missing_copies(summary: Summary) -> Iterator[Observation]:
    ordinary = peers = perhaps_peers = 0
    for number, process in summary.processes.items():
        tally = process.launches
        if process.has_repeated_ids:
            continue
        if "peer_copies" not in process.model.state.notes:
            ordinary += tally.copies_without_work + tally.peer_copies_without_work
            continue
        peers += tally.peer_copies_without_work
        # An ordinary call can copy between GPUs too.
        if sum(own == number for own, _ in summary.model.devices) > 1:
            perhaps_peers += tally.copies_without_work
        else:
            ordinary += tally.copies_without_work
    if ordinary:
        yield MissingCopies(ordinary)
    if peers or perhaps_peers:
        yield MissingPeerCopies(peers + perhaps_peers, is_certain=not perhaps_peers)


def _kernels_that_ran(summary: Summary, note: str) -> list[str]:
    """Returns the kernels that ran, of those whose symbols the note lists."""
    found = set()
    for process in summary.processes.values():
        if symbols := process.model.state.notes.get(note, "").split():
            ran = {label.name for label in process.work.labels.values()}
            found |= ran.intersection(map(demangle, symbols))
    return sorted(found)
