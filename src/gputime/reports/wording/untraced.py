"""Sentences on what CUPTI did not trace, and on what the figures then mean."""

from gputime.analyses.capture import untraced
from gputime.analyses.capture.observation import Observation
from gputime.profile.metadata import Problem
from gputime.symbols.spelling import bare_name
from gputime.units import counted, format_time, listed


def in_words(observation: Observation) -> Problem | None:
    match observation:
        case untraced.GraphsFromTheGpu(launchers):
            return Problem(
                "graphs_from_the_gpu",
                f"CUPTI does not trace graphs that are launched from the GPU, as by {_named(launchers)}, "
                "so their kernels are missing and their time counts as idle.",
                "To see them, launch those graphs from the CPU.",
            )
        case untraced.ChildKernels(parents):
            return Problem(
                "child_kernels",
                f"CUPTI does not trace kernels that are launched from the GPU, as by {_named(parents)}, "
                "so the time that they run after their parent has ended counts as idle.",
                "",
            )
        case untraced.EarlierGraphs():
            return Problem(
                "earlier_graphs",
                "A graph was instantiated before the recording began, so its kernels have the line of "
                "the replay, and a WHILE node in it shows only one iteration for each launch.",
                "Instantiate it inside the recording, or use `gputime --paused PROGRAM`.",
            )
        case untraced.OverlapOnStreams(total_ns, elapsed_ns):
            return Problem(
                "overlap_on_streams",
                f"Kernels overlap on one stream, as under programmatic dependent launch, so "
                f"{format_time(total_ns)} of GPU work took {format_time(elapsed_ns)}. A kernel's share "
                "counts only its time after the one before it has ended.",
                "",
            )
        case untraced.MissingCopies(copies):
            return Problem(
                "missing_copies",
                f"{counted(copies, 'copy', 'copies')} left no record, and that time counts as idle.",
                "CUPTI gave no reason. If the program runs a profiler of its own, turn that off.",
            )
        case untraced.MissingPeerCopies(copies, is_certain):
            which = " between GPUs" if is_certain else ", probably between GPUs,"
            return Problem(
                "missing_peer_copies",
                f"{counted(copies, 'copy', 'copies')}{which} left no record. gputime does not ask CUPTI "
                "for those where CUDA graphs may exist, since that can crash the program.",
                "To see them, run without graphs, under `gputime PROGRAM`.",
            )
        case untraced.CuptiShutDown(process, at_ns, error):
            where = f" in {process}" if process else ""
            return Problem(
                "cupti_shut_down",
                f"CUPTI shut itself down{where} at {format_time(at_ns)} ({error}), so no kernel or "
                "call after that was recorded.",
                "Try another CUPTI with --cupti; `gputime doctor` lists them.",
            )
    return None


def _named(kernels: list[str]) -> str:
    return listed(list(dict.fromkeys(map(bare_name, kernels))), 2)
