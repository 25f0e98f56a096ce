from gputime.analyses.findings.copies import CopiesNotOverlapped, PageableCopies, SmallCopies
from gputime.reports.wording.findings.advice import (
    KEEP_ON_DEVICE,
    Advice,
    Wordings,
    at_lines,
    how_many,
)
from gputime.units import format_bytes


def _pageable(flaw: PageableCopies) -> Advice:
    size = (
        f"{format_bytes(flaw.bytes / flaw.copies)} each" if flaw.steps else format_bytes(flaw.bytes)
    )
    return Advice(
        "pageable_copies",
        f"{how_many(flaw, flaw.copies, 'copy', 'copies')}{at_lines(flaw.where)} moved {size} "
        f"of pageable memory, at {format_bytes(flaw.bytes * 1e9 / flaw.copy_ns)}/s.",
        "Pin the host buffers (cudaMallocHost, pin_memory=True) and reuse them.",
        {"copies": flaw.copies, "bytes": flaw.bytes, "copy_ns": flaw.copy_ns},
        fix_in_openacc="Move less, with a wider data region, or have the compiler pin the memory.",
    )


def _small(flaw: SmallCopies) -> Advice:
    return Advice(
        "small_copies",
        f"{how_many(flaw, flaw.copies, 'copy', 'copies')}{at_lines(flaw.where)} moved only "
        f"{format_bytes(flaw.bytes / flaw.copies)} each, so their time is overhead.",
        "Gather the data and copy it in one go.",
        {"copies": flaw.copies, "bytes": flaw.bytes, "copy_ns": flaw.copy_ns},
        fix_in_openacc=KEEP_ON_DEVICE,
    )


def _not_overlapped(flaw: CopiesNotOverlapped) -> Advice:
    return Advice(
        "copies_not_overlapped",
        f"{how_many(flaw, flaw.copies, 'large copy', 'large copies')}{at_lines(flaw.where)} took turns "
        "with the kernels instead of running beside them.",
        "Copy the next piece on a second stream, from pinned memory, while this one is computed.",
        {"copies": flaw.copies, "copy_ns": flaw.copy_ns, "overlapped_ns": flaw.overlapped_ns},
    )


WORDINGS: Wordings = {
    PageableCopies: _pageable,
    SmallCopies: _small,
    CopiesNotOverlapped: _not_overlapped,
}
