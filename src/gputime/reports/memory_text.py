"""Memory and unified memory, as a sentence and as tables."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from gputime.analyses.memory.allocations import Holder, MemoryUse
from gputime.analyses.memory.tensors import TensorMemory
from gputime.analyses.memory.unified import UnifiedMemory
from gputime.reports.prose import paragraph
from gputime.reports.tables import NOT_IN_BRIEF, Row, Table
from gputime.units import format_bytes, format_time, listed

_SPACES = {"device": "on the GPU", "managed": "managed", "pinned": "pinned"}
_SPECK = 1e-6  # of the largest peak, as the few bytes that PyTorch pins for .item()
_CAUSES = {
    "user": "as asked",
    "prefetch": "fetched ahead",
    "page fault": "on a fault",
    "unknown": "cause unknown",
}
_FAULTS = {"GPU page fault": "GPU page fault groups", "CPU page fault": "CPU page faults"}


def memory_lines(
    uses: Sequence[MemoryUse],
    tensors: Sequence[TensorMemory],
    unified: UnifiedMemory | None,
    width: int,
    in_windows: bool,
) -> list[Text]:
    sentences = []
    if unified and unified.stalled_ns:
        sentences.append(
            f"Of the kernel time, {format_time(unified.stalled_ns)} is waiting for managed memory."
        )
    if peaks := list(_peaks(uses)):
        left = sum(each.never_freed_bytes or 0 for each in uses)
        leak = f"; {format_bytes(left)} was never freed" if left else ""
        what = "Peak of the memory allocated in a window" if in_windows else "Peak memory"
        sentences.append(f"{what}: {listed(peaks)}{leak}.")
    if tensors:
        sentences.append(
            f"Tensors took at most {format_bytes(max(each.peak_bytes for each in tensors))}."
        )
    return paragraph("  ", " ".join(sentences), width, limit=2)


def _peaks(uses: Sequence[MemoryUse]) -> Iterator[str]:
    largest = max((each.peak_bytes for each in uses), default=0)
    for space, words in _SPACES.items():
        use = max(
            (each for each in uses if each.memory == space),
            key=lambda each: each.peak_bytes,
            default=None,
        )
        if use and use.peak_bytes > _SPECK * largest:
            reserved = (
                f" (reserved by {use.cached_by}'s allocator)"
                if use.cached_by and use.peak_bytes == largest
                else ""
            )
            yield f"{format_bytes(use.peak_bytes)} {words}{reserved}"


def memory_tables(uses: Sequence[MemoryUse]) -> list[Table]:
    def row(use: MemoryUse, holder: Holder) -> Row:
        where = use.memory if use.device is None else f"GPU {use.device}"
        process = f" of process {use.process}" if len({each.process for each in uses}) > 1 else ""
        return Row(
            [format_bytes(holder.bytes), f"{holder.allocations:,}"], holder.name, where + process
        )

    at_peak = [row(use, holder) for use in uses for holder in use.at_peak]
    never_freed = [row(use, holder) for use in uses for holder in use.never_freed]
    return [
        Table(title, ("Size", "Allocations"), rows, NOT_IN_BRIEF)
        for title, rows in (("Memory live at its peak", at_peak), ("Never freed", never_freed))
    ]


def tensor_tables(memories: Sequence[TensorMemory]) -> list[Table]:
    """Shows the GPU that had the highest peak."""
    if not (memory := max(memories, key=lambda each: each.peak_bytes, default=None)):
        return []
    return [
        Table(
            title,
            ("Size", "Tensors"),
            [
                Row([format_bytes(each.bytes), f"{each.allocations:,}"], each.name)
                for each in holders
            ],
            weight,
        )
        for title, holders, weight in (
            ("Tensors at the peak, by layer", memory.by_layer, 2),
            ("Tensors at the peak, by line", memory.by_line, 1 if memory.by_layer else 2),
            ("Tensors that a step keeps into the next", memory.surviving or [], 1),
        )
    ]


def unified_memory_tables(unified: UnifiedMemory | None) -> list[Table]:
    if not unified:
        return []
    moves = [
        Row(
            [
                format_time(each.total_ns),
                f"{each.count:,}",
                *map(format_bytes, (each.bytes, each.min_bytes, each.max_bytes)),
            ],
            f"{each.direction or 'migration'}, {_CAUSES.get(each.cause, each.cause)}",
        )
        for each in unified.migrations
    ]
    faults = [
        Row(
            [format_time(each.total_ns), f"{each.count:,}", "-", "-", "-"],
            _FAULTS.get(each.name, each.name),
        )
        for each in unified.faults
    ]
    kernels = [
        Row(
            [
                format_time(each.stalled_ns),
                format_time(each.kernel_ns),
                _count(each.fault_groups),
                format_bytes(each.bytes),
            ],
            each.name,
        )
        for each in unified.kernels
    ]
    allocations = [
        Row(
            [
                *map(format_bytes, (each.bytes, each.to_device_bytes, each.to_host_bytes)),
                *map(_count, (each.gpu_fault_groups, each.cpu_faults, each.thrashing)),
            ],
            each.name,
        )
        for each in unified.allocations
    ]
    by_allocation = ("Size", "To GPU", "To host", "GPU faults", "CPU faults", "Thrashing")
    return [
        Table(
            "Unified memory (overlaps kernels)",
            ("Time", "Count", "Size", "Smallest", "Largest"),
            moves + faults,
            4,
        ),
        Table(
            "Stalled kernels",
            ("Stalled", "Of", "Fault groups", "Moved"),
            kernels,
            has_kernel_names=True,
        ),
        Table("Managed allocations", by_allocation, allocations, NOT_IN_BRIEF, ("Thrashing",)),
    ]


def _count(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"
