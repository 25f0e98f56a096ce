"""What a DataLoader spends its time on, and how many workers would keep up with the GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

from gputime.analyses.host.causes import doing
from gputime.analyses.host.hot_spots import HotSpot, hot_spot
from gputime.frameworks import pytorch
from gputime.frameworks.framework import Chore
from gputime.model.frames import Frame
from gputime.model.host_samples import SampledProcess, Samples
from gputime.model.intervals import Intervals

_MOST_WORKERS_READ = 8  # they all do the same
_HEADROOM = 1.1
_BUSY = 0.6


@dataclass(frozen=True)
class Loader:
    workers: int  # 0 if it loads in the main process
    work: HotSpot
    # An estimate. None if the workers have time to spare, so that more would not help.
    workers_needed: int | None
    restarts_workers: bool = False  # most of the wait is for starting and ending them


def explain_loader(
    process: SampledProcess, waiting: Samples, span: Intervals, idle_ns: int, example_ns: int
) -> Loader | None:
    """Returns None if the data does not come from a DataLoader, or if its workers were not sampled.

    `waiting` has the launching thread's samples in the gaps, which take `idle_ns` of `span`.
    """
    waiting = _having(process, waiting, _is_loader)
    if not len(waiting):
        return None
    # Once the GPU no longer waits, the same work must be done in less time.
    fed_ns = max(1, span.total - idle_ns)
    if 2 * _having(process, waiting, _is_fetching).total_ns >= waiting.total_ns:
        loading = doing(process, process.launching_samples.during(span), Chore.DATA_LOADING)
        needed = ceil(_HEADROOM * loading.total_ns / fed_ns)
        return Loader(0, hot_spot(loading, process.stacks, _is_loader), needed)

    restarts = 2 * _having(process, waiting, _is_restarting).total_ns >= waiting.total_ns
    workers = process.descendants_running(pytorch.LOADER_WORKER_FUNCTION, example_ns)
    busy_ns, alive_ns, work = 0, 0, HotSpot()
    for worker in workers[:_MOST_WORKERS_READ]:
        own = _having(worker, worker.samples.during(span), _is_worker)
        busy = _having(worker, own, _is_fetching)
        busy_ns, alive_ns = busy_ns + busy.total_ns, alive_ns + own.total_ns
        if len(busy) and not any(work):
            work = hot_spot(busy, worker.stacks, _is_loader)
    if not alive_ns:
        return Loader(len(workers), work, None, True) if restarts else None
    needed = ceil(_HEADROOM * len(workers) * busy_ns / alive_ns * span.total / fed_ns)
    is_short = busy_ns >= _BUSY * alive_ns and not restarts
    return Loader(len(workers), work, max(needed, len(workers) + 1) if is_short else None, restarts)


def _having(process: SampledProcess, samples: Samples, test: Callable[[Frame], object]) -> Samples:
    return samples.where_stack(lambda stack: any(map(test, process.stacks.path(stack))))


def _is_loader(frame: Frame) -> bool:
    return bool(pytorch.LOADER_FILE.search(frame.file or ""))


def _is_fetching(frame: Frame) -> bool:
    return bool(pytorch.LOADER_FETCHING_FILE.search(frame.file or ""))


def _is_restarting(frame: Frame) -> bool:
    return bool(pytorch.LOADER_RESTARTING_FRAME.search(f"{frame.file}:{frame.function}"))


def _is_worker(frame: Frame) -> bool:
    return frame.function == pytorch.LOADER_WORKER_FUNCTION
